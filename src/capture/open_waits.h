/* Looks at the waits that are going on right now. Nothing here can block. */
#pragma once

#include "latency_programs.h"

struct thread_look {
	struct thread_report report;
	struct saved_registers registers; /* all zeros if it has none for us */
	__u64 frames[RAW_KERNEL_FRAMES];
	size_t frame_count;
};

/* False if the thread is gone. */
bool look_at_thread(const struct latency *latency, uint32_t tid, struct thread_look *ret);

/* A wait that a rule may cover. For most kinds, `who` has only the ids. */
typedef void (*open_wait_visitor)(void *context, const struct suspect *who, uint64_t since_ns);

/* Visits the waits and timed calls that have lasted `percent` of their kind's least threshold, plus
 * `extra_ns`. */
void open_waits_visit(const struct latency *latency, unsigned kinds, unsigned percent,
		      uint64_t extra_ns, open_wait_visitor visit, void *context);
/* Fills in the rest of a wait, and returns its threshold. UINT64_MAX if it has ended, or has no
 * rule. */
uint64_t open_wait_confirm(const struct latency *latency, struct suspect *who);
