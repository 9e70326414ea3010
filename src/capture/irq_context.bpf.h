/* Tells whether a program runs for a task or for an interrupt. */
#pragma once

#include "kernel.bpf.h"

#define SERVING_SOFTIRQ 0x100

/*
 * The counter's symbol differs between kernels, and most do not list it. But it lies at a fixed
 * distance from the CPU's run queue, which the current task points to.
 */
static __always_inline __u64 find_preempt_count(const volatile struct irq_layout *layout)
{
	__u64 at = bpf_get_current_task();
	if (bpf_probe_read_kernel(&at, sizeof(at), (void *)(at + layout->cfs_rq_offset)) ||
	    bpf_probe_read_kernel(&at, sizeof(at), (void *)(at + layout->rq_offset)))
		return 0;
	return at + layout->count_from_rq;
}

static __always_inline enum wake_context irq_context(const volatile struct irq_layout *layout,
						     struct ring_control *control)
{
	if (!layout->hardirq_mask)
		return WAKE_UNKNOWN;
	if (unlikely(!control->preempt_count_address))
		control->preempt_count_address = find_preempt_count(layout);
	__u32 count;
	if (bpf_probe_read_kernel(&count, sizeof(count), (void *)control->preempt_count_address))
		return WAKE_UNKNOWN;
	/* In this order, because a hard interrupt may arrive during a soft one. */
	if (count & layout->hardirq_mask)
		return WAKE_HARDIRQ;
	return count & SERVING_SOFTIRQ ? WAKE_SOFTIRQ : WAKE_TASK;
}
