#include "irq_context.h"

#include "cleanup.h"
#include "clocks.h"
#include "formatted.h"
#include "irq_context.skel.h"
#include "kernel_access.h"
#include "namespaces.h"

#include <bpf/btf.h>
#include <string.h>

#define CALIBRATION_TICKS 4
#define CALIBRATION_PERIOD_NS (100 * NS_PER_US)
#define CALIBRATION_MAX_NS NS_PER_S
/* Below this are the counts of preemption and of soft interrupts, on every kernel. */
#define HARDIRQ_LEAST_BIT 16
#define HARDIRQ_BITS 0xfU

DEFINE_AUTO(struct irq_context_bpf *, irq_context_bpf__destroy)

/* `name` may be like "outer.inner". Looks into unnamed members too. Returns a bit offset, or -1. */
static long member_of_type(const struct btf *btf, int type_id, const char *name, int depth)
{
	const struct btf_type *type = btf__type_by_id(btf, (__u32)btf__resolve_type(btf, type_id));
	if (type_id <= 0 || !type || !btf_is_composite(type) || depth > 4)
		return -1;
	size_t length = strcspn(name, ".");
	for (__u32 i = 0; i < btf_vlen(type); i++) {
		const struct btf_member *member = btf_members(type) + i;
		long inner = 0;
		const char *own = btf__name_by_offset(btf, member->name_off);
		if (!*own)
			inner = member_of_type(btf, (int)member->type, name, depth + 1);
		else if (strncmp(own, name, length) != 0 || own[length])
			continue;
		else if (name[length])
			inner = member_of_type(btf, (int)member->type, name + length + 1,
					       depth + 1);
		if (inner >= 0)
			return btf_member_bit_offset(type, i) + inner;
	}
	return -1;
}

static long member_bit(const struct btf *btf, const char *type, const char *name)
{
	return member_of_type(btf, btf__find_by_name_kind(btf, type, BTF_KIND_STRUCT), name, 0);
}

/* Returns a byte offset, or -1. */
static long per_cpu_offset(const struct btf *btf, const char *name)
{
	int id = btf__find_by_name_kind(btf, ".data..percpu", BTF_KIND_DATASEC);
	const struct btf_type *section = id > 0 ? btf__type_by_id(btf, (__u32)id) : NULL;
	for (__u32 i = 0; section && i < btf_vlen(section); i++) {
		const struct btf_var_secinfo *entry = btf_var_secinfos(section) + i;
		const struct btf_type *variable = btf__type_by_id(btf, entry->type);
		if (strcmp(btf__name_by_offset(btf, variable->name_off), name) == 0)
			return entry->offset;
	}
	return -1;
}

/* Returns its value, or -1. */
static long enumerator(const struct btf *btf, const char *type_name, const char *name)
{
	int id = btf__find_by_name_kind(btf, type_name, BTF_KIND_ENUM);
	const struct btf_type *type = id > 0 ? btf__type_by_id(btf, (__u32)id) : NULL;
	for (__u32 i = 0; type && i < btf_vlen(type); i++)
		if (strcmp(btf__name_by_offset(btf, btf_enum(type)[i].name_off), name) == 0)
			return btf_enum(type)[i].val;
	return -1;
}

/* In a task, or among the per-CPU variables. */
static long preempt_count_offset(const struct btf *btf)
{
	if (PREEMPT_COUNT_IS_IN_TASK) {
		long info = member_bit(btf, "task_struct", "thread_info");
		long count = member_bit(btf, "thread_info", PREEMPT_COUNT_MEMBER);
		return (info | count) < 0 ? -1 : (info + count) / 8;
	}
	long holder = per_cpu_offset(btf, PREEMPT_COUNT_HOLDER);
	if (holder < 0)
		return per_cpu_offset(btf, PREEMPT_COUNT_VARIABLE);
	long member = member_bit(btf, PREEMPT_COUNT_HOLDER, PREEMPT_COUNT_MEMBER);
	return member < 0 ? -1 : holder + member / 8;
}

static int find_offsets(const struct btf *btf, struct irq_layout *layout, struct error *err)
{
	long entity = member_bit(btf, "task_struct", "se");
	long cfs_rq = member_bit(btf, "sched_entity", "cfs_rq");
	long rq = member_bit(btf, "cfs_rq", "rq");
	long runqueues = per_cpu_offset(btf, "runqueues");
	long count = preempt_count_offset(btf);
	if (entity < 0 || cfs_rq < 0 || rq < 0)
		return fail(err, -EOPNOTSUPP, "the kernel lacks CONFIG_FAIR_GROUP_SCHED");
	if (runqueues < 0 || count < 0)
		return fail(err, -EOPNOTSUPP, "the kernel's BTF lacks its per-CPU variables");
	*layout = (struct irq_layout){
		.cfs_rq_offset = (__u32)(entity + cfs_rq) / 8,
		.rq_offset = (__u32)rq / 8,
		.count_offset = (__s32)(PREEMPT_COUNT_IS_IN_TASK ? count : count - runqueues),
	};
	return 0;
}

static struct pid_namespace find_pid_offsets(const struct btf *btf)
{
	long leader = member_bit(btf, "task_struct", "group_leader");
	long pid = member_bit(btf, "task_struct", "thread_pid");
	long level = member_bit(btf, "pid", "level"), numbers = member_bit(btf, "pid", "numbers");
	if ((leader | pid | level | numbers) < 0)
		return (struct pid_namespace){0};
	return (struct pid_namespace){.leader_offset = (__u32)leader / 8,
				      .pid_offset = (__u32)pid / 8,
				      .level_offset = (__u32)level / 8,
				      .numbers_offset = (__u32)numbers / 8};
}

/* The bits for hard interrupts have moved between kernels, so we watch one happen. */
static int calibrate(const struct btf *btf, struct irq_layout *layout, struct error *err)
{
	static const char what[] = "reading kernel memory";
	AUTO(irq_context_bpf__destroy) struct irq_context_bpf *bpf = irq_context_bpf__open();
	if (!bpf)
		return bpf_failure(negative_errno(), what, err);
	bpf->rodata->layout = *layout;
	if (has_own_pid_namespace())
		bpf->bss->own_namespace = find_pid_offsets(btf);
	int r = irq_context_bpf__load(bpf);
	if (r < 0)
		return bpf_failure(r, what, err);
	AUTO_CLOSE int timer = perf_run_on_event(
		bpf->progs.lb_calibrate, perf_timer(CALIBRATION_PERIOD_NS, false), 0, -1, 0);
	if (timer < 0)
		return fail_code(err, timer, "cannot start a cpu-clock event");
	uint64_t deadline_ns = monotonic_ns() + CALIBRATION_MAX_NS;
	while (__atomic_load_n(&bpf->bss->ticks, __ATOMIC_RELAXED) < CALIBRATION_TICKS)
		if (monotonic_ns() > deadline_ns)
			return fail(err, -ETIMEDOUT, "cpu-clock events do not fire");
	close_fd(&timer);
	__u32 bits = bpf->data->common_bits;
	if (!(bits >> HARDIRQ_LEAST_BIT))
		return fail(err, -EOPNOTSUPP, "this kernel's preempt counter is not understood");
	layout->hardirq_mask = (HARDIRQ_BITS << (31 - __builtin_clz(bits))) & PREEMPT_COUNT_BITS;
	own_pid_namespace = bpf->bss->own_namespace;
	return 0;
}

/* Other per-CPU variables, by their distance from the run queue. */
static void find_neighbours(const struct btf *btf, struct kernel_layout *layout)
{
	long queue = per_cpu_offset(btf, "runqueues"),
	     steal = per_cpu_offset(btf, STEAL_TIME_VARIABLE);
	if (steal >= 0)
		layout->steal_from_queue = (__s32)(steal - queue);
	long timers = per_cpu_offset(btf, "hrtimer_bases");
	long clocks = member_bit(btf, "hrtimer_cpu_base", "clock_base");
	long running = member_bit(btf, "hrtimer_clock_base", "running");
	if (timers < 0 || clocks < 0 || running < 0)
		return;
	long clock_bytes = btf__resolve_size(
		btf, (__u32)btf__find_by_name_kind(btf, "hrtimer_clock_base", BTF_KIND_STRUCT));
	long first = timers + (clocks + running) / 8 - queue;
	long soft = enumerator(btf, "hrtimer_base_type", "HRTIMER_BASE_MONOTONIC_SOFT");
	/* Among hard timers and soft ones, the wall clock's base follows the monotonic one. */
	for (int i = 0; i < 2; i++) {
		layout->timers_from_queue[i] = (__s32)(first + i * clock_bytes);
		if (soft >= 0)
			layout->irq.soft_timers_from_queue[i] =
				(__s32)(first + (soft + i) * clock_bytes);
	}
}

static struct task_layout find_task_layout(const struct btf *btf)
{
	long in_execve = member_bit(btf, "task_struct", "in_execve");
	long mm = member_bit(btf, "task_struct", "mm");
	long thread = member_bit(btf, "task_struct", "thread");
	long pointer = member_bit(btf, "thread_struct", THREAD_POINTER_MEMBER);
	long code = member_bit(btf, "mm_struct", "start_code");
	long stack = member_bit(btf, "mm_struct", "start_stack");
	long pages = member_bit(btf, "mm_struct", "exec_vm");
	if ((in_execve | mm | thread | pointer | code | stack | pages) < 0)
		return (struct task_layout){0};
	return (struct task_layout){.in_execve = (__u32)in_execve / 8,
				    .in_execve_mask = 1U << in_execve % 8,
				    .mm = (__u32)mm / 8,
				    .thread_pointer = (__u32)(thread + pointer) / 8,
				    .start_code = (__u32)code / 8,
				    .start_stack = (__u32)stack / 8,
				    .exec_vm = (__u32)pages / 8};
}

int kernel_layout_learn(struct kernel_layout *layout, struct error *err)
{
	*layout = (struct kernel_layout){0};
	struct btf *btf = layout->btf = btf__parse_raw("/sys/kernel/btf/vmlinux");
	if (!btf)
		return fail(
			err, -ENOENT,
			"the kernel has no BTF in /sys/kernel/btf/vmlinux; use one built with CONFIG_DEBUG_INFO_BTF");

	struct irq_layout irq;
	int r = find_offsets(btf, &irq, err);
	if (r == 0)
		r = calibrate(btf, &irq, err);
	if (r < 0)
		return r;
	layout->irq = irq;
	/* Only now is it known that the kernel lets us read its memory. */
	layout->task = find_task_layout(btf);
	find_neighbours(btf, layout);
	int counter = btf__find_by_name_kind(btf, "refcount_struct", BTF_KIND_STRUCT);
	if (counter > 0 && btf__find_by_name_kind(btf, "bpf_rdonly_cast", BTF_KIND_FUNC) > 0)
		layout->counter_type_id = (__u32)counter;
	return 0;
}

void kernel_layout_clear(struct kernel_layout *layout)
{
	btf__free(TAKE(layout->btf));
}

bool kernel_has_tracepoint(const struct kernel_layout *layout, const char *name)
{
	return btf__find_by_name_kind(layout->btf, formatted("btf_trace_%s", name).text,
				      BTF_KIND_TYPEDEF) > 0;
}
