/*
 * Switches and wake-ups share one ring. The kernel fires both with preemption off, and a switch
 * with interrupts off too, so neither can interrupt the other.
 */
#include "irq_context.bpf.h"
#include "ring.bpf.h"

/* Bits of task_struct's __state and exit_state. */
#define TASK_REPORT 0x7f
#define TASK_IDLE 0x402
#define TASK_RTLOCK_WAIT 0x1000
#define TASK_FROZEN 0x8000

const volatile struct irq_layout irq;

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
	return state;
}

SEC("tp_btf/sched_switch")
int lb_switch(__u64 *arguments)
{
	const struct task_struct *prev = (void *)arguments[1], *next = (void *)arguments[2];
	__u32 state =
		(__u8)arguments[0] ? TASK_STATE_PREEMPTED : reported_state(arguments[3], prev);
	__u64 value = pack_switch(prev->pid, prev->prio, state, next->pid, next->prio);
	struct ring_writer writer;
	if (ring_claim(&writer))
		ring_write_short(&writer, TAG_SWITCH, value);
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
	__u64 value = pack_woken((void *)arguments[0]);
	struct ring_writer writer;
	if (ring_claim(&writer))
		ring_write_short(&writer, TAG_WAKING + irq_context(&irq, writer.control), value);
	return 0;
}

SEC("tp_btf/sched_wakeup_new")
int lb_wakeup_new(__u64 *arguments)
{
	__u64 value = pack_woken((void *)arguments[0]);
	struct ring_writer writer;
	if (ring_claim(&writer))
		ring_write_short(&writer, TAG_WAKEUP_NEW, value);
	return 0;
}
