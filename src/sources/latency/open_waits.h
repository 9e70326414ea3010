/* Looks at the waits that are going on right now. Nothing here can block. */
#pragma once

#include "latency_programs.h"

/* No wait that is under way began before these times. Start with zeros, for each caller. */
struct oldest_waits {
	uint64_t of_threads_ns, of_io_ns;
};

/* A wait that a rule may cover. For most kinds, `who` has only the ids. */
typedef void (*open_wait_visitor)(void *context, const struct task_occurrence *who,
				  uint64_t since_ns);

#define POLLS_PER_THRESHOLD 4

/* Visits the waits and timed calls that have lasted `percent` of their kind's least threshold, plus
 * `extra_ns`. From OPEN_GRACE_NS on, it leaves out the calls that may have been abandoned.
 * Returns when to call it again, so that no wait has by then been due for longer than the gap
 * between such polls. That does not hold for timed calls. */
uint64_t open_waits_visit(const struct latency *latency, struct oldest_waits *oldest,
			  unsigned kinds, unsigned percent, uint64_t extra_ns,
			  open_wait_visitor visit, void *context);
/* Call this before each visit whose waits are to be confirmed, from one process only. */
void open_waits_note_skips(const struct latency *latency);
/* Fills in the rest of a wait, and returns its threshold. UINT64_MAX if it may have ended, or has
 * no rule. */
uint64_t open_wait_confirm(const struct latency *latency, struct task_occurrence *who,
			   uint64_t since_ns);
