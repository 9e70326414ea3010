/*
 * Switches and wake-ups share one ring. The kernel fires both with preemption off, and a switch
 * with interrupts off too, so neither can interrupt the other.
 */
#include "waits.bpf.h"
#include "wake_context.bpf.h"

/* Bits of task_struct's __state and exit_state. */
#define TASK_REPORT 0x7f
#define TASK_DEAD 0x80
#define TASK_IDLE 0x402
#define TASK_RTLOCK_WAIT 0x1000
#define TASK_FROZEN 0x8000

DEFINE_RING_WITH(sched, struct repeating_control);

/* The tracepoint passes the raw state. This gives what the kernel would print for it. */
static __always_inline __u32 reported_state(__u32 raw, const struct task_struct *task)
{
	if (raw == 1)
		return TASK_STATE_SLEEPING;
	if ((raw & TASK_IDLE) == TASK_IDLE)
		return TASK_STATE_IDLE;
	if (raw & (TASK_RTLOCK_WAIT | TASK_FROZEN))
		return TASK_STATE_BLOCKED;
	__u32 state = 0;
	for (__u32 bits = (raw | task->exit_state) & TASK_REPORT; bits && state < 7; bits >>= 1)
		state++;
	return state == TASK_STATE_BLOCKED && READ_BITS(task, in_iowait) ? TASK_STATE_IO_WAIT
									 : state;
}

/*
 * The task that leaves a CPU is the one that the last switch chose. If not, at least one switch
 * went by without a run of this program. Tasks are compared by address, since an exec can change
 * the id of a running thread.
 */
static __always_inline int count_broken_chain(struct ring_control *ring, __u64 prev, __u64 next)
{
	int is_broken = unlikely(ring->switched_to != prev) && ring->switched_to;
	if (is_broken)
		ring->lost++;
	ring->switched_to = next;
	return is_broken;
}

SEC("tp_btf/sched_switch")
int lb_switch(__u64 *arguments)
{
	const struct task_struct *prev = (void *)arguments[1], *next = (void *)arguments[2];
	__u32 raw = arguments[3];
	__u32 state = (__u8)arguments[0] ? TASK_STATE_PREEMPTED : reported_state(raw, prev);
	__u64 value = pack_switch(tid_of(prev), prev->prio, state, tid_of(next), next->prio);
	struct ring_writer writer = RING(sched);
	int is_claimed = ring_claim(&writer);
	/* Even if the claim failed, or the next switch would count that loss a second time. */
	int is_broken =
		writer.control && count_broken_chain(writer.control, (__u64)prev, (__u64)next);
	if (!is_claimed)
		return 0;
	__u64 now_ns = ring_write_short(&writer, TAG_SWITCH, value);
	if (unlikely(is_broken))
		came_unseen(prev, writer.cpu, writer.control->switched_ns);
	writer.control->switched_ns = now_ns;
	switch_out(prev, state, raw == TASK_DEAD, now_ns);
	switch_in(next, writer.cpu, now_ns);
	return 0;
}

static __always_inline __u64 pack_woken(const struct task_struct *task)
{
	const struct task_struct *current = bpf_get_current_task_btf();
	return pack_wake(tid_of(current), tid_of(task), task->prio, task->thread_info.cpu);
}

/*
 * The thread that runs soft timers can be kept from its CPU like any other. Only the timer knows
 * how much of the sleep was meant, and how much was that delay.
 */
static __noinline void report_if_timer_is_late(const struct ring_control *ring,
					       const struct task_struct *task, __u64 now_ns)
{
	const struct task_slot *slot = slot_of(tid_of(task), 0);
	if (!slot || LOAD(slot->state) <= SLOT_RUNNABLE || slot->since_ns > now_ns)
		return;
	__u64 late_ns = soft_timer_lateness_ns(ring, now_ns);
	if (late_ns < control.sleep_floor_ns)
		return;
	struct report *report = report_begin(LATENCY_WAKEUP, now_ns, now_ns - slot->since_ns, NULL);
	report->who.what.pid = pid_of(task);
	report->who.what.tid = tid_of(task);
	report->who.what.key = late_ns;
	report->in_ring = 1;
	report_finish(report, LATENCY_WAKEUP);
}

SEC("tp_btf/sched_waking")
int lb_waking(__u64 *arguments)
{
	const struct task_struct *task = (void *)arguments[0];
	__u64 value = pack_woken(task);
	struct ring_writer writer = RING(sched);
	if (!ring_claim(&writer))
		return 0;
	enum wake_context from = wake_context(writer.control);
	__u64 now_ns = ring_write_short(&writer, TAG_WAKING + from, value);
	if (is_preempt_rt() && from == WAKE_SOFT_TIMER)
		report_if_timer_is_late(writer.control, task, now_ns);
	wake(arguments, task, from, now_ns);
	return 0;
}

SEC("tp_btf/sched_wakeup_new")
int lb_wakeup_new(__u64 *arguments)
{
	const struct task_struct *task = (void *)arguments[0];
	__u64 value = pack_woken(task);
	struct ring_writer writer = RING(sched);
	/* The scope's own program is on this tracepoint too, and may run after this one. */
	if (settings.by_pid)
		scope_inherit(task);
	if (ring_claim(&writer))
		wake_new(task, ring_write_short(&writer, TAG_WAKEUP_NEW, value));
	return 0;
}

/* Without this, a wait on one CPU would be blamed on whoever ran on the next. */
SEC("tp_btf/sched_migrate_task")
int lb_migrate(__u64 *arguments)
{
	const struct task_struct *task = (void *)arguments[0];
	const struct task_slot *slot = slot_of(tid_of(task), 0);
	struct ring_writer writer = RING(sched);
	if (slot && slot->state == SLOT_RUNNABLE && task->thread_info.cpu != (__u32)arguments[1] &&
	    bpf_ktime_get_ns() > slot->since_ns + NOTABLE_WAIT_NS && ring_claim(&writer))
		ring_write_short(&writer, TAG_MIGRATION, pack_woken(task));
	return 0;
}
