/* The profile `reclaim`. The tracepoints' arguments differ between kernels, so none is read. */
#include "latency.bpf.h"

/* About what one round of reclaim frees at most. */
#define FREED_PAGES_MAX 256

struct mem_cgroup {
	struct cgroup_subsys_state css;
	struct page_counter {
		struct {
			__s64 counter;
		} usage;
		unsigned long high, max;
	} RELOCATED memory;
} RELOCATED;

enum cgroup_subsys_id { memory_cgrp_id };

enum work { WORK_DIRECT, WORK_CGROUP, WORK_COMPACTION };

_Static_assert(WORK_COMPACTION < RECLAIM_WORKS, "each needs a place for its frames");

static const char work_names[][16] __attribute__((aligned(8))) = {"direct", "cgroup", "compaction"};

static __always_inline int begin(enum work work)
{
	const struct task_struct *task = (const void *)bpf_get_current_task_btf();
	/* kcompactd does it in the background, which holds nobody up. */
	if (work == WORK_COMPACTION && (task->flags & PF_KTHREAD))
		return 0;
	struct task_slot *slot = slot_of(tid_of(task), 1);
	if (!slot)
		return 0;
	slot->reclaim_is_marked = is_reclaiming(task);
	STORE(slot->reclaim_since_ns, bpf_ktime_get_ns());
	return 0;
}

/* A stall is often thousands of short ones, so the ring gets their sum whenever that is long. */
static __always_inline void write_sum(void *context, struct task_slot *slot, struct report *report)
{
	__u64 ns = report->who.what.duration_ns, floor_ns = control.ring_floor_ns[LATENCY_RECLAIM];
	if (ns < floor_ns)
		slot->reclaim_unreported_ns += ns;
	if (ns < floor_ns && slot->reclaim_unreported_ns < floor_ns)
		return;
	if (!report->who.what.kernel_frames && report_is_in_scope(report) &&
	    spend_on_stack(report->end_ns, ns))
		report_take_stack(report, context, ROW_FRAMES);
	report->in_ring = ns >= floor_ns;
	if (report->in_ring)
		return;
	report->who.what.duration_ns = slot->reclaim_unreported_ns;
	report->who.what.flags |= OCCURRENCE_IS_SUM;
	report_write(report);
	report->who.what.duration_ns = ns;
	report->who.what.flags &= ~OCCURRENCE_IS_SUM;
	slot->reclaim_unreported_ns = 0;
}

/* In bytes: the limit that the task's cgroup, or one above it, is at. 0 if none is, as when
 * somebody has only asked for memory to be freed. */
static __always_inline __u64 reached_limit(const struct task_struct *task)
{
	const void *controllers = BPF_CORE_READ(task, cgroups);
	const struct mem_cgroup *group = NULL;
	bpf_probe_read_kernel(
		&group, sizeof(group),
		controllers + bpf_core_field_offset(struct css_set, subsys) +
			sizeof(group) * bpf_core_enum_value(enum cgroup_subsys_id, memory_cgrp_id));
	for (int depth = 0; depth < CGROUP_FOLDERS_MAX && group; depth++) {
		__u64 most = BPF_CORE_READ(group, memory.max),
		      high = BPF_CORE_READ(group, memory.high);
		__u64 pages = high < most ? high : most;
		if (BPF_CORE_READ(group, memory.usage.counter) + pages / 16 + FREED_PAGES_MAX >=
		    pages)
			return pages * settings.page_bytes;
		group = (const void *)BPF_CORE_READ(group, css.parent);
	}
	return 0;
}

static __always_inline int end(void *context, enum work work)
{
	const struct task_struct *task = (const void *)bpf_get_current_task_btf();
	struct task_slot *slot = slot_of(tid_of(task), 0);
	struct cpu_latency *cpu = this_cpu();
	if (!slot || !cpu || !slot->reclaim_since_ns)
		return 0;
	__u64 now_ns = bpf_ktime_get_ns();
	__u64 ns = now_ns > slot->reclaim_since_ns ? now_ns - slot->reclaim_since_ns : 0;
	slot->reclaim_since_ns = 0;
	if (is_in_scope(task))
		profile_count(cpu, LATENCY_RECLAIM, ns);
	struct report *report = report_begin(LATENCY_RECLAIM, now_ns, ns, task);
	report->frames_index = LATENCY_KIND_END + work;
	report->who.what.key = work;
	__builtin_memcpy(report->who.what.name, work_names[work], sizeof(*work_names));
	*(__u64 *)(report->who.what.name + RECLAIM_LIMIT_OFFSET) =
		work == WORK_CGROUP && settings.can_read_kernel ? reached_limit(task) : 0;
	if (report_is_in_scope(report) && report_rank(report, BY_KEY | BY_PROCESS))
		report_take_stack(report, context, ROW_FRAMES);
	write_sum(context, slot, report);
	report_finish(report, LATENCY_RECLAIM);
	return 0;
}

#define TIME_WORK(tracepoint, name, work)               \
	SEC("tp_btf/" tracepoint "_begin")              \
	int lb_reclaim_##name##_begin(__u64 *arguments) \
	{                                               \
		return begin(work);                     \
	}                                               \
	SEC("tp_btf/" tracepoint "_end")                \
	int lb_reclaim_##name##_end(__u64 *arguments)   \
	{                                               \
		return end(arguments, work);            \
	}

TIME_WORK("mm_vmscan_direct_reclaim", direct, WORK_DIRECT)
TIME_WORK("mm_vmscan_memcg_reclaim", cgroup, WORK_CGROUP)
TIME_WORK("mm_compaction", compact, WORK_COMPACTION)
