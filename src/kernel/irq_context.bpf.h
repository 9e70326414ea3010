/* Tells whether a program runs for a task or for an interrupt. */
#pragma once

#include "kernel.bpf.h"

#define SERVING_SOFTIRQ 0x100

/*
 * Most kernels list no symbols of per-CPU variables. But those lie at fixed distances from the
 * CPU's run queue, which the current task points to.
 */
static __always_inline __u64 find_run_queue(const volatile struct irq_layout *layout)
{
	__u64 at = bpf_get_current_task();
	if (bpf_probe_read_kernel(&at, sizeof(at), (void *)(at + layout->cfs_rq_offset)) ||
	    bpf_probe_read_kernel(&at, sizeof(at), (void *)(at + layout->rq_offset)))
		return 0;
	return at;
}

#define preempt_count_address(layout, run_queue) \
	((PREEMPT_COUNT_IS_IN_TASK ? bpf_get_current_task() : (run_queue)) + (layout)->count_offset)

/* 0 if it cannot be read. */
static __always_inline __u32 read_preempt_count(const volatile struct irq_layout *layout)
{
	__u32 count = 0;
	bpf_probe_read_kernel(&count, sizeof(count),
			      (void *)preempt_count_address(layout, find_run_queue(layout)));
	return count;
}
