/*
 * Switches and wake-ups share one ring. The kernel fires both with preemption off, and a switch
 * with interrupts off too, so neither can interrupt the other.
 */
#include "irq_context.bpf.h"
#include "waits.bpf.h"

/* Bits of task_struct's __state and exit_state. */
#define TASK_REPORT 0x7f
#define TASK_DEAD 0x80
#define TASK_IDLE 0x402
#define TASK_RTLOCK_WAIT 0x1000
#define TASK_FROZEN 0x8000

DEFINE_RING(sched);

extern void *bpf_rdonly_cast(const void *address, __u32 type_id) __ksym __weak;

/* A plain load, where the kernel allows one, takes a tenth of the helper's time. 0 on failure. */
static __always_inline __u32 read_word(__u64 address)
{
	__u32 word;
	if (settings.counter_type_id)
		return *(const __u32 *)bpf_rdonly_cast((void *)address, settings.counter_type_id);
	bpf_probe_read_kernel(&word, sizeof(word), (void *)address);
	return word;
}

static __always_inline enum wake_context irq_context(struct ring_control *ring)
{
	if (!settings.irq.hardirq_mask)
		return WAKE_UNKNOWN;
	if (unlikely(!ring->preempt_count_address))
		ring->preempt_count_address = find_preempt_count(&settings.irq);
	__u64 address = ring->preempt_count_address;
	/* Never 0 here, since preemption is off. */
	__u32 count = read_word(address);
	/* In this order, because a hard interrupt may arrive during a soft one. */
	if (!(count & settings.irq.hardirq_mask))
		return !count ? WAKE_UNKNOWN : count & SERVING_SOFTIRQ ? WAKE_SOFTIRQ : WAKE_TASK;
	return settings.timers_from_count[0] &&
			       (read_word(address + settings.timers_from_count[0]) ||
				read_word(address + settings.timers_from_count[1]))
		       ? WAKE_TIMER
		       : WAKE_HARDIRQ;
}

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

SEC("tp_btf/sched_switch")
int lb_switch(__u64 *arguments)
{
	const struct task_struct *prev = (void *)arguments[1], *next = (void *)arguments[2];
	__u32 raw = arguments[3];
	__u32 state = (__u8)arguments[0] ? TASK_STATE_PREEMPTED : reported_state(raw, prev);
	__u64 value = pack_switch(prev->pid, prev->prio, state, next->pid, next->prio);
	struct ring_writer writer = RING(sched);
	if (!ring_claim(&writer))
		return 0;
	__u64 now_ns = ring_write_short(&writer, TAG_SWITCH, value);
	switch_out(prev, state, raw == TASK_DEAD, now_ns);
	switch_in(next, writer.cpu, now_ns);
	return 0;
}

static __always_inline __u64 pack_woken(const struct task_struct *task)
{
	const struct task_struct *current = bpf_get_current_task_btf();
	return pack_wake(current->pid, task->pid, task->prio, task->thread_info.cpu);
}

SEC("tp_btf/sched_waking")
int lb_waking(__u64 *arguments)
{
	const struct task_struct *task = (void *)arguments[0];
	__u64 value = pack_woken(task);
	struct ring_writer writer = RING(sched);
	if (!ring_claim(&writer))
		return 0;
	enum wake_context from = irq_context(writer.control);
	wake(arguments, task, from, ring_write_short(&writer, TAG_WAKING + from, value));
	return 0;
}

SEC("tp_btf/sched_wakeup_new")
int lb_wakeup_new(__u64 *arguments)
{
	const struct task_struct *task = (void *)arguments[0];
	__u64 value = pack_woken(task);
	struct ring_writer writer = RING(sched);
	if (ring_claim(&writer))
		wake_new(task, ring_write_short(&writer, TAG_WAKEUP_NEW, value));
	return 0;
}

/* Without this, a wait on one CPU would be blamed on whoever ran on the next. */
SEC("tp_btf/sched_migrate_task")
int lb_migrate(__u64 *arguments)
{
	const struct task_struct *task = (void *)arguments[0];
	const struct task_slot *slot = slot_of(task->pid, 0);
	struct ring_writer writer = RING(sched);
	if (slot && slot->state == SLOT_RUNNABLE && task->thread_info.cpu != (__u32)arguments[1] &&
	    bpf_ktime_get_ns() > slot->since_ns + NOTABLE_WAIT_NS && ring_claim(&writer))
		ring_write_short(&writer, TAG_MIGRATION, pack_woken(task));
	return 0;
}
