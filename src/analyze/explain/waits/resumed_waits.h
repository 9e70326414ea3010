/*
 * A thread that wakes, does next to nothing and waits for the same thing again has not got what it
 * was waiting for. So all of those waits are for whoever ends the last.
 */
#pragma once

#include "waits.h"

/* What was found out about one thread's waits. All zeros is nothing. */
struct resumed_waits {
	uint32_t tid;
	uint64_t horizon_ns;
	struct interval time; /* it holds for the waits that end within this */
	bool has_last;	      /* false if they were not resumed */
	struct segment last;
	struct wait last_wait;
};

struct resumption_query {
	const struct evidence *evidence;
	uint32_t tid;
	uint64_t horizon_ns; /* by then the thread had what it needed, so later waits are others */
	/* Whether that is certain. If not, only waits that a timer or a signal has ended count. */
	bool horizon_is_end;
};

/*
 * If the wait was resumed, changes `*segment` and `*wait` to say how the last one ended, and
 * returns that. Otherwise NULL. `known` spares it work for the thread's next waits.
 */
const struct segment *resume_wait(struct resumed_waits *known, struct resumption_query query,
				  struct segment *segment, struct wait *wait);
