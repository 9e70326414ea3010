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
