/* The histograms, and the report that describes a long occurrence. */
#pragma once

#include "latency_shared.h"
#include "scope.bpf.h"

#include <bpf/bpf_core_read.h>

/* For a member of any width. The analyzer cannot know that it has one. */
#define READ_BITS(from, member) BPF_CORE_READ_BITFIELD(from, member) /* NOLINT */

/* It takes an object's bare address, and so is safe after that has been freed. */
#define READ_AT(type, address, ...)                                  \
	({                                                           \
		const struct type *object = (const void *)(address); \
		BPF_CORE_READ(object, __VA_ARGS__);                  \
	})

#define REPORT_FRAMES 48
#define CGROUP_DEPTH_MAX 16
/* One CPU puts a stack into the ring this often, on average. Longer waits may run further ahead. */
#define STACK_COST_NS 4000000ULL
#define STACK_BURST_NS (50 * STACK_COST_NS)

const volatile struct latency_settings settings SHARED = {0};
struct latency_control control SHARED = {0};

/* The loader sizes it. */
DEFINE_MAP(lb_cpus, ARRAY, __u32, struct cpu_latency, 1, BPF_F_MMAPABLE);

/* It lies on its program's stack, so programs that preempt each other never share one. */
struct report {
	__u8 in_ring;
	__u8 is_left_out;    /* of the ring, even if it breaks a rule */
	__u16 profile_place; /* of its kind */
	__u32 frames_index;  /* in lb_frames */
	__u32 rows[2];	     /* which it holds, as their new worst: an index, plus 1 */
	__u64 end_ns;
	struct task_occurrence who;
};

/* The reclaim profile has this many programs that end a wait. */
#define RECLAIM_WORKS 3

struct report_frames {
	__u64 addresses[REPORT_FRAMES];
};

/*
 * Frames would not fit the stack. The kernel never starts a tracepoint's or a timer's program on a
 * CPU where it is still under way, so each kind has a place, and each reclaim program one more.
 * Uprobes have no such guard, and so a span's report must have no frames.
 */
DEFINE_MAP(lb_frames, PERCPU_ARRAY, __u32, struct report_frames, LATENCY_KIND_END + RECLAIM_WORKS,
	   0);

static __always_inline __u32 hash_word(__u64 word)
{
	return word * 0x9e3779b97f4a7c15ULL >> 32;
}

static __always_inline int measures(enum latency_kind kind)
{
	return (settings.kinds & KIND_BIT(kind)) != 0;
}

static __always_inline struct cpu_latency *cpu_latency(__u32 cpu)
{
	return bpf_map_lookup_elem(&lb_cpus, &cpu);
}

static __always_inline struct cpu_latency *this_cpu(void)
{
	return cpu_latency(bpf_get_smp_processor_id());
}

/* Unlike the kernel's helper, this works for a task that is not the current one. */
static __always_inline int is_in_cgroup(const struct task_struct *task)
{
	const struct cgroup_subsys_state *level = &task->cgroups->dfl_cgrp->self;
	for (int i = 0; i < CGROUP_DEPTH_MAX && level; i++, level = level->parent)
		if (level->cgroup->kn->id == control.cgroup_id)
			return 1;
	return 0;
}

static __always_inline int is_in_scope(const struct task_struct *task)
{
	return settings.all || (settings.by_pid && scope_has(pid_of(task))) ||
	       (settings.by_cgroup && is_in_cgroup(task));
}

/*
 * The kernel sets one of these before the tracepoint that begins reclaim or compaction, and clears
 * it after the one that ends it. Only compaction that root asks for by hand has no such mark.
 */
static __always_inline int is_reclaiming(const struct task_struct *task)
{
	return task->reclaim_state ||
	       (bpf_core_field_exists(task->capture_control) && task->capture_control);
}

struct task_struct___hooked {
	struct {
		void *first;
	} rethooks;
} RELOCATED;

/* Linux 6.1 warns if it unwinds another task past a return probe while that task is runnable. */
static __always_inline int has_return_probe(const struct task_struct *task)
{
	const struct task_struct___hooked *hooked = (const void *)task;
	return bpf_core_field_exists(hooked->rethooks.first) && hooked->rethooks.first;
}

#define TWICE(...) __VA_ARGS__, __VA_ARGS__
#define TIMES_8(value) TWICE(TWICE(TWICE(value)))
#define TIMES_32(value) TWICE(TWICE(TIMES_8(value)))

static const __u8 highest_bit[256] = {0,
				      0,
				      TWICE(1),
				      TWICE(TWICE(2)),
				      TIMES_8(3),
				      TWICE(TIMES_8(4)),
				      TIMES_32(5),
				      TWICE(TIMES_32(6)),
				      TWICE(TWICE(TIMES_32(7)))};

/* BPF cannot count leading zeros. Most waits for a CPU lie in the first range. */
static __always_inline __u64 bucket_of(__u64 ns)
{
	__u64 shift = 9;
	if (unlikely(ns - (1 << 9) >= (1 << 17) - (1 << 9)))
		shift = ns >> 33 ? 33 : ns >> 25 ? 25 : ns >> 17 ? 17 : 1;
	ns >>= shift;
	barrier_var(ns);
	__u64 bucket = shift + (ns < sizeof(highest_bit) ? highest_bit[ns] : 8);
	barrier_var(bucket);
	return bucket < HISTOGRAM_BUCKETS ? bucket : HISTOGRAM_BUCKETS - 1;
}

static __always_inline void histogram_count(struct histogram *histogram, __u64 ns)
{
	__sync_fetch_and_add(&histogram->buckets[bucket_of(ns)], 1);
	__sync_fetch_and_add(&histogram->total_ns, ns);
}

static __always_inline void profile_count(struct cpu_latency *cpu, enum latency_kind kind, __u64 ns)
{
	struct histogram *histogram = &cpu->histograms[profile_place(kind)];
	if (kind_is(kind, KIND_HAS_RACING_WRITERS)) {
		histogram_count(histogram, ns);
	} else {
		histogram->buckets[bucket_of(ns)]++;
		histogram->total_ns += ns;
	}
}

static __always_inline void profile_miss(enum latency_kind kind)
{
	struct cpu_latency *cpu = this_cpu();
	if (cpu)
		__sync_fetch_and_add(&cpu->histograms[profile_place(kind)].missed, 1);
}

static __always_inline void profile_drop(__u64 place, __u64 count)
{
	struct cpu_latency *cpu = this_cpu();
	barrier_var(place);
	if (cpu && place < PROFILE_PLACES)
		__sync_fetch_and_add(&cpu->histograms[place].dropped, count);
}

/* Some kernels leave an older name's tail behind the end. */
static __always_inline void copy_comm(char *to, const struct task_struct *task)
{
	__u64 low = *(const __u64 *)task->comm, high = *(const __u64 *)(task->comm + 8);
	__u64 low_end = (low - 0x0101010101010101ULL) & ~low & 0x8080808080808080ULL;
	__u64 high_end = (high - 0x0101010101010101ULL) & ~high & 0x8080808080808080ULL;
	((__u64 *)to)[0] = low & (low_end ^ (low_end - 1));
	((__u64 *)to)[1] = low_end ? 0 : high & (high_end ^ (high_end - 1));
}

/* Workers, and theirs, never exec. The command of `run` does. */
static __always_inline int is_recorders(const struct task_struct *task)
{
	const struct task_struct *parent = task->real_parent->group_leader;
	__u32 recorder = control.recorder_pid;
	return pid_of(task) == recorder ||
	       ((task->group_leader->flags & PF_FORKNOEXEC) &&
		(pid_of(parent) == recorder ||
		 ((parent->flags & PF_FORKNOEXEC) && pid_of(parent->real_parent) == recorder)));
}

static __always_inline void describe_task(struct task_occurrence *who,
					  const struct task_struct *task)
{
	who->what.pid = pid_of(task);
	who->what.tid = tid_of(task);
	who->what.flags = is_in_scope(task) ? OCCURRENCE_IN_SCOPE : 0;
	who->uid = task->cred->euid.val;
	if (is_recorders(task))
		who->what.flags |= OCCURRENCE_IS_OURS;
	copy_comm(who->comm, task);
	copy_comm(who->process, task->group_leader);
}

static __always_inline struct report *report_init(struct report *report, enum latency_kind kind,
						  __u64 end_ns, __u64 ns,
						  const struct task_struct *task)
{
	*report = (struct report){.profile_place = profile_place(kind),
				  .frames_index = kind,
				  .end_ns = end_ns,
				  .who.what = {.duration_ns = ns, .kind = kind}};
	if (task)
		describe_task(&report->who, task);
	return report;
}

/* The report lasts until the end of the block. Call report_finish() on it. `task` may be NULL. */
#define report_begin(kind, end_ns, ns, task) \
	report_init(&(struct report){0}, kind, end_ns, ns, task)

static __always_inline int report_is_in_scope(const struct report *report)
{
	return (report->who.what.flags & OCCURRENCE_IN_SCOPE) != 0;
}

static __always_inline void report_got_frames(struct report *report, long bytes)
{
	report->who.what.kernel_frames = bytes > 0 ? (__u64)bytes / sizeof(__u64) : 0;
}

static __always_inline __u64 *report_frames(const struct report *report)
{
	__u32 index = report->frames_index;
	return bpf_map_lookup_elem(&lb_frames, &index);
}

/* Takes up to `count` frames of the current kernel stack. */
static __always_inline void report_take_stack(struct report *report, void *context, __u32 count)
{
	__u64 *frames = report_frames(report);
	if (frames)
		report_got_frames(report, bpf_get_stack(context, frames, count * sizeof(__u64), 0));
}

/* Whether an allowance has room for one more of what may come every `cost_ns` on average. */
static __always_inline int spend(__u64 *spent_ns, __u64 now_ns, __u64 cost_ns, __u64 burst_ns)
{
	if (*spent_ns > now_ns + burst_ns)
		return 0;
	*spent_ns = (*spent_ns > now_ns ? *spent_ns : now_ns) + cost_ns;
	return 1;
}

/* Whether this CPU can afford another stack in the ring. */
static __always_inline int spend_on_stack(__u64 now_ns, __u64 ns)
{
	struct cpu_latency *cpu = this_cpu();
	__u64 floor_ns = control.sleep_floor_ns;
	__u64 burst_ns = STACK_BURST_NS * (ns < 4 * floor_ns ? 1 : ns < 16 * floor_ns ? 2 : 3);
	return cpu && spend(&cpu->stacks_spent_ns, now_ns, STACK_COST_NS, burst_ns);
}

SUBPROGRAM int report_key_by_caller(struct report *report, int entered)
{
	const __u64 *frames = report ? report_frames(report) : NULL;
	if (frames)
		report->who.what.key =
			find_caller(&control, frames, report->who.what.kernel_frames, entered);
	return 0;
}
