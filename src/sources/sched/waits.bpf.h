/* Times each thread's waits, from the scheduler's own programs. */
#pragma once

#include "resumed_waits.bpf.h"

/* A wait for a CPU that is this long is worth a record if it was throttled, or moves elsewhere. */
#define NOTABLE_WAIT_NS 500000ULL
#define RUNQ_COST_NS 4000000ULL
#define RUNQ_BURST_NS (250 * RUNQ_COST_NS)
#define THROTTLE_MARK_SHIFT 10
/* A few frames name a device. Only a soft interrupt's whole stack shows whom it ran for. */
#define HARDIRQ_STACK_FRAMES 12

static __always_inline int can_be_throttled(void)
{
	return bpf_core_field_exists(((struct cfs_rq *)0)->throttle_count);
}

static __always_inline __u32 throttle_mark(const struct cfs_rq *queue)
{
	return queue->throttled_clock_pelt_time >> THROTTLE_MARK_SHIFT;
}

static __always_inline void begin_runnable(struct task_slot *slot, const struct task_struct *task,
					   __u64 now_ns)
{
	slot->since_ns = now_ns;
	slot->state = SLOT_RUNNABLE;
	if (can_be_throttled()) {
		slot->cpu = task->thread_info.cpu;
		const struct cfs_rq *queue = task->se.cfs_rq;
		slot->throttle_mark = throttle_mark(queue);
		slot->was_throttled = queue->throttle_count != 0;
	}
}

/* The kernel adds up, for each CPU, how long the task's group has been throttled there. */
static __always_inline __u64 throttled_ns(const struct task_slot *slot,
					  const struct task_struct *task, __u64 wait_ns)
{
	if (!can_be_throttled() || task->prio < 100)
		return 0;
	__u64 ns = (__u64)(throttle_mark(task->se.cfs_rq) - slot->throttle_mark)
		   << THROTTLE_MARK_SHIFT;
	if (slot->cpu != task->thread_info.cpu || !ns)
		return slot->was_throttled ? wait_ns : 0;
	return ns < wait_ns ? ns : wait_ns;
}

static __always_inline void take_waiting_stack(struct report *report,
					       const struct task_struct *task)
{
	__u64 *frames = report_frames(report);
	if (frames && (task->__state || !has_return_probe(task)))
		report_got_frames(report, bpf_get_task_stack((void *)task, frames,
							     RAW_KERNEL_FRAMES * sizeof(__u64), 0));
}

#define NO_QUOTA (~0ULL)
#define LIMIT_DEPTH_MAX 8

/* Turns the report of a wait for a CPU into one of the innermost limit that has ever been hit. */
SUBPROGRAM int report_cpu_limit(struct report *report, __u64 address)
{
	const struct task_group *group = (const void *)address;
	if (!settings.can_read_kernel || !can_be_throttled() || !report)
		return 0;
	for (int i = 0; i < LIMIT_DEPTH_MAX && group; i++, group = BPF_CORE_READ(group, parent)) {
		__u64 quota_ns = BPF_CORE_READ(group, cfs_bandwidth.quota);
		if (quota_ns == NO_QUOTA || !BPF_CORE_READ(group, cfs_bandwidth.nr_throttled))
			continue;
		const struct kernfs_node *folder = BPF_CORE_READ(group, css.cgroup, kn);
		__u64 period_ns = BPF_CORE_READ(group, cfs_bandwidth.period);
		struct occurrence *what = &report->who.what;
		what->kind = LATENCY_THROTTLE;
		what->kernel_frames = 0;
		what->key = pack_cpu_limit(BPF_CORE_READ(folder, id), period_ns / 1000,
					   quota_ns / 1000);
		bpf_probe_read_kernel_str(what->name, sizeof(what->name),
					  BPF_CORE_READ(folder, name));
		return report_write(report);
	}
	return 0;
}

/*
 * When thousands of threads wake at once, their records must not push the evidence out of the ring.
 * The longest waits may run further ahead.
 */
static __always_inline int spend_on_runq(__u64 now_ns, __u64 ns)
{
	struct cpu_latency *cpu = this_cpu();
	__u64 burst_ns = ns < control.least_ns[LATENCY_RUNQ] ? RUNQ_BURST_NS : 2 * RUNQ_BURST_NS;
	return cpu && spend(&cpu->runq_spent_ns, now_ns, RUNQ_COST_NS, burst_ns);
}

static __noinline void report_runq(const struct task_slot *slot, const struct task_struct *task,
				   __u64 now_ns, __u64 ns, int has_run_since)
{
	__u64 held_ns = throttled_ns(slot, task, ns);
	int counts = slot->in_scope && measures(LATENCY_RUNQ) &&
		     ns >= control.table_floor_ns[LATENCY_RUNQ];
	int in_ring =
		held_ns >= NOTABLE_WAIT_NS || (counts && ns >= control.ring_floor_ns[LATENCY_RUNQ]);
	if (!counts && !in_ring)
		return;
	struct report *report = report_begin(LATENCY_RUNQ, now_ns, ns, task);
	report->who.what.key = held_ns;
	int is_affordable =
		(in_ring || ns >= control.least_ns[LATENCY_RUNQ]) && spend_on_runq(now_ns, ns);
	report->in_ring = in_ring;
	/* Without its record, a throttled thread would seem to have been preempted. */
	report->is_left_out = !is_affordable && held_ns < NOTABLE_WAIT_NS;
	if (counts && report_rank(report, BY_PROCESS) && !has_run_since)
		take_waiting_stack(report, task);
	report_finish(report, LATENCY_RUNQ);
	if (held_ns >= NOTABLE_WAIT_NS && is_affordable && slot->in_scope &&
	    settings.can_read_kernel)
		report_cpu_limit(report, (__u64)BPF_CORE_READ(task, se.cfs_rq, tg));
}

static __always_inline void end_runnable(const struct task_slot *slot,
					 const struct task_struct *task, __u32 cpu_id, __u64 end_ns,
					 __u64 ns, int has_run_since)
{
	struct cpu_latency *cpu =
		slot->in_scope && measures(LATENCY_RUNQ) ? cpu_latency(cpu_id) : NULL;
	if (cpu)
		profile_count(cpu, LATENCY_RUNQ, ns);
	if (unlikely(ns >= control.table_floor_ns[LATENCY_RUNQ]))
		report_runq(slot, task, end_ns, ns, has_run_since);
}

/* The switch to this task is missing, so its wait counts until the last that was seen here. */
static __always_inline void came_unseen(const struct task_struct *task, __u32 cpu_id,
					__u64 last_switch_ns)
{
	const struct task_slot *slot = slot_of(tid_of(task), 0);
	if (slot && slot->state == SLOT_RUNNABLE && slot->since_ns < last_switch_ns)
		end_runnable(slot, task, cpu_id, last_switch_ns, last_switch_ns - slot->since_ns,
			     1);
}

static __always_inline void switch_in(const struct task_struct *task, __u32 cpu_id, __u64 now_ns)
{
	struct task_slot *slot = slot_of(tid_of(task), 0);
	if (!slot)
		return;
	__u32 state = slot->state;
	__u64 ns = now_ns - slot->since_ns;
	slot->state = SLOT_RUNNING;
	if (unlikely(state != SLOT_RUNNABLE)) {
		/* A wake-up can overtake the switch that it undoes. */
		if (state == SLOT_RUNNING ||
		    (__u32)slot->since_ns - slot->woken_running_ns + EARLY_WAKEUP_MAX_NS >
			    2 * EARLY_WAKEUP_MAX_NS)
			return;
		begin_runnable(slot, task, now_ns);
		slot->state = SLOT_RUNNING;
	}
	end_runnable(slot, task, cpu_id, now_ns, (__s64)ns < 0 ? 0 : ns, 0);
}

static __always_inline enum slot_state slot_state_of(enum task_state state)
{
	if (state == TASK_STATE_BLOCKED || state == TASK_STATE_IO_WAIT)
		return SLOT_BLOCKED;
	return state == TASK_STATE_STOPPED || state == TASK_STATE_TRACED ? SLOT_STOPPED
									 : SLOT_SLEEPING;
}

static __always_inline void switch_out(const struct task_struct *task, enum task_state state,
				       int is_dead, __u64 now_ns)
{
	struct task_slot *slot = slot_of(tid_of(task), 1);
	if (!slot)
		return;
	if (unlikely(is_dead)) {
		if (slot->serves)
			server_ends(tid_of(task));
		server_process_ends(tid_of(task));
		slot_free(slot);
		return;
	}
	/* The run that should have ended it was skipped. */
	if (unlikely(slot->reclaim_since_ns) && slot->reclaim_is_marked && !is_reclaiming(task)) {
		slot->reclaim_since_ns = 0;
		profile_miss(LATENCY_RECLAIM);
	}
	/* Only a cgroup can be joined or left. */
	if (settings.by_cgroup || unlikely(!slot->pid)) {
		slot->pid = pid_of(task);
		slot->in_scope = is_in_scope(task);
	}
	if (state == TASK_STATE_RUNNING || state == TASK_STATE_PREEMPTED) {
		begin_runnable(slot, task, now_ns);
		return;
	}
	slot->since_ns = now_ns;
	slot->run_ticks = 0;
	if (slot->serves && state == TASK_STATE_SLEEPING)
		server_switches_out(tid_of(task), now_ns);
	/* Pairs with the load of the state in wake(), on the waker's CPU. */
	bpf_order_stores();
	STORE(slot->state, slot_state_of(state));
}

static __noinline void report_blocked(const struct task_struct *task, __u64 now_ns, __u64 ns)
{
	struct report *report = report_begin(LATENCY_BLOCKED, now_ns, ns, task);
	take_waiting_stack(report, task);
	report_key_by_caller(report, 1);
	report_rank(report, BY_KEY | BY_PROCESS);
	report->in_ring =
		ns >= control.ring_floor_ns[LATENCY_BLOCKED] && spend_on_stack(now_ns, ns);
	report_finish(report, LATENCY_BLOCKED);
}

static __noinline void report_sleep(const struct task_struct *task, __u64 now_ns, __u64 ns,
				    __u64 earlier_ns)
{
	struct report *report = report_begin(LATENCY_SLEEP, now_ns, ns, task);
	report->who.what.key = earlier_ns & ~ENDS_RESUMED_WAIT;
	take_waiting_stack(report, task);
	if ((task->pending.signal.sig[0] | task->signal->shared_pending.signal.sig[0]) &
	    ~task->blocked.sig[0])
		report->who.what.flags |= OCCURRENCE_SIGNALLED;
	report->in_ring = 1;
	report_finish(report, LATENCY_SLEEP);
}

static __noinline void report_wakeup(void *context, const struct task_struct *task, __u64 now_ns,
				     __u64 ns, enum wake_context from)
{
	struct report *report = report_begin(LATENCY_WAKEUP, now_ns, ns, NULL);
	report->who.what.pid = pid_of(task);
	report->who.what.tid = tid_of(task);
	__u32 frames = from == WAKE_HARDIRQ ? HARDIRQ_STACK_FRAMES : REPORT_FRAMES;
	report_take_stack(report, context, frames);
	report->in_ring = 1;
	report_finish(report, LATENCY_WAKEUP);
}

/* A thread that always idles at one place must not use up the allowance of the longest waits. */
static __always_inline __u64 allowance_ns(__u64 ns, __u64 whole_ns)
{
	__u64 most_ns = 4 * control.sleep_floor_ns;
	return ns > most_ns ? ns : whole_ns < most_ns ? whole_ns : most_ns;
}

static __always_inline void wake(void *context, const struct task_struct *task,
				 enum wake_context from, __u64 now_ns)
{
	struct task_slot *slot = slot_of(tid_of(task), 0);
	if (!slot)
		return;
	__u32 state = LOAD(slot->state);
	if (state <= SLOT_RUNNABLE) {
		slot->woken_running_ns = now_ns;
		return;
	}
	bpf_order_loads();
	__u64 ns = now_ns - slot->since_ns;
	if ((__s64)ns < 0)
		ns = 0;
	begin_runnable(slot, task, now_ns);
	if (slot->serves)
		server_wakes(tid_of(task), from, now_ns, ns);
	if (from == WAKE_TASK && state == SLOT_SLEEPING)
		server_may_hand_over(task, now_ns);
	int counts = state == SLOT_BLOCKED && slot->in_scope && measures(LATENCY_BLOCKED);
	if (unlikely(counts)) {
		struct cpu_latency *cpu = this_cpu();
		if (cpu)
			profile_count(cpu, LATENCY_BLOCKED, ns);
		if (ns >= control.table_floor_ns[LATENCY_BLOCKED])
			report_blocked(task, now_ns, ns);
	}
	__u64 earlier_ns = state == SLOT_SLEEPING ? wait_ends(slot, task, from, now_ns, ns) : 0;
	__u64 whole_ns = ns + (earlier_ns & ENDS_RESUMED_WAIT ? earlier_ns : 0);
	/* A kernel thread that sleeps is waiting for work. */
	if (!unlikely(whole_ns >= control.sleep_floor_ns) ||
	    (state != SLOT_BLOCKED && (task->flags & PF_KTHREAD)))
		return;
	whole_ns = allowance_ns(ns, whole_ns);
	if (!counts && slot->in_scope && spend_on_stack(now_ns, whole_ns))
		report_sleep(task, now_ns, ns, earlier_ns);
	if ((from == WAKE_SOFTIRQ || from == WAKE_HARDIRQ) && spend_on_stack(now_ns, whole_ns))
		report_wakeup(context, task, now_ns, ns, from);
}

static __always_inline void wake_new(const struct task_struct *task, __u64 now_ns)
{
	struct task_slot *slot = slot_of(tid_of(task), 1);
	if (!slot)
		return;
	slot->pid = pid_of(task);
	slot->in_scope = is_in_scope(task);
	slot->lock_since_ns = slot->reclaim_since_ns = 0;
	begin_runnable(slot, task, now_ns);
	server_may_hand_over(task, now_ns);
}
