/* Tells whether the running task does a wake-up itself, or is only a bystander to an interrupt. */
#pragma once

#include "irq_context.bpf.h"
#include "latency.bpf.h"

/* libbpf ignores what follows three underscores. */
struct task_struct___rt {
	int softirq_disable_cnt;
} RELOCATED;

struct hrtimer___due {
	struct {
		__s64 expires;
	} node;
	struct hrtimer_clock_base *base;
} RELOCATED;

struct hrtimer_clock_base {
	__s64 offset;
} RELOCATED;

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

/* The verifier knows the answer, so other kernels pay nothing for what depends on it. */
static __always_inline int is_preempt_rt(void)
{
	return bpf_core_field_exists(((struct task_struct___rt *)0)->softirq_disable_cnt);
}

static __always_inline int hard_timer_is_running(__u64 run_queue)
{
	return settings.timers_from_queue[0] &&
	       (read_word(run_queue + settings.timers_from_queue[0]) ||
		read_word(run_queue + settings.timers_from_queue[1]));
}

/* NULL if this CPU runs none. */
static __always_inline const struct hrtimer___due *running_soft_timer(__u64 run_queue)
{
	const struct hrtimer___due *timer = NULL;
	for (int i = 0; i < 2 && !timer && settings.irq.soft_timers_from_queue[i]; i++)
		bpf_probe_read_kernel(&timer, sizeof(void *),
				      (void *)(run_queue + settings.irq.soft_timers_from_queue[i]));
	return timer;
}

/* Since when the running soft timer has been due, its slack included. */
static __always_inline __u64 soft_timer_lateness_ns(const struct ring_control *ring, __u64 now_ns)
{
	const struct hrtimer___due *timer = running_soft_timer(ring->run_queue_address);
	if (!timer)
		return 0;
	/* The offset is that of the timer's clock from the monotonic one. */
	__s64 due_ns = BPF_CORE_READ(timer, node.expires) - BPF_CORE_READ(timer, base, offset);
	return due_ns > 0 && now_ns > (__u64)due_ns ? now_ns - due_ns : 0;
}

/* Nothing but their names, irq/NUMBER-DEVICE and irq_work/CPU, marks these kernel threads. */
static __always_inline int is_named_as_handler(const struct task_struct *task)
{
	const char *name = task->comm;
	return name[0] == 'i' && name[1] == 'r' && name[2] == 'q' &&
	       (name[3] == '/' || name[3] == '_');
}

/*
 * PREEMPT_RT moves most work of interrupts into tasks, where the preempt counter does not show it.
 * A soft interrupt runs in whichever task comes by, and that task keeps count. Devices' handlers
 * have threads of their own. Most timers become soft ones, which a kernel thread runs.
 */
static __always_inline enum wake_context context_within_rt_task(__u64 run_queue)
{
	const struct task_struct *task = bpf_get_current_task_btf();
	int is_kernel_thread = (task->flags & PF_KTHREAD) != 0;
	if (((const struct task_struct___rt *)task)->softirq_disable_cnt & SERVING_SOFTIRQ)
		return is_kernel_thread && running_soft_timer(run_queue) ? WAKE_SOFT_TIMER
									 : WAKE_SOFTIRQ;
	return is_kernel_thread && is_named_as_handler(task) ? WAKE_HARDIRQ : WAKE_TASK;
}

static __always_inline enum wake_context wake_context(struct ring_control *ring)
{
	if (!settings.irq.hardirq_mask)
		return WAKE_UNKNOWN;
	if (unlikely(!ring->run_queue_address)) {
		ring->run_queue_address = find_run_queue(&settings.irq);
		if (!ring->run_queue_address)
			return WAKE_UNKNOWN;
	}
	__u64 address = ring->run_queue_address;
	/* Without CONFIG_PREEMPT_COUNT it counts only interrupts, so in a task it can be 0. */
	__u32 count = read_word(preempt_count_address(&settings.irq, address));
	/* In this order, because a hard interrupt may arrive during a soft one. */
	if (count & settings.irq.hardirq_mask)
		return hard_timer_is_running(address) ? WAKE_TIMER : WAKE_HARDIRQ;
	if (is_preempt_rt())
		return context_within_rt_task(address);
	return count & SERVING_SOFTIRQ ? WAKE_SOFTIRQ : WAKE_TASK;
}
