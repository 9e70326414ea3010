/* Reports a stretch with interrupts or preemption off, however it was found. */
#pragma once

#include "latency.bpf.h"

static __always_inline void report_held_off(void *context, enum latency_kind kind, __u64 now_ns,
					    __u64 ns, __u64 address)
{
	struct report *report =
		report_begin(kind, now_ns, ns, (const void *)bpf_get_current_task_btf());
	report_take_stack(report, context, ROW_FRAMES);
	/* Every spinlock is taken and released at the same few addresses. */
	if (is_wait_code(&control, address))
		report_key_by_caller(report, 0);
	if (!report->who.what.key)
		report->who.what.key = address;
	if (!report_is_in_scope(report))
		report->who.what.kernel_frames = 0;
	report_rank(report, BY_KEY | BY_PROCESS);
	report->in_ring = ns >= control.ring_floor_ns[kind];
	report_finish(report, kind);
}
