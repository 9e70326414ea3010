/* Follows the scheduler's live rings, and yields their events in time order. */
#pragma once

#include "event.h"
#include "ring.h"

/* All zeros is one that has read nothing. */
struct ring_merge {
	VEC(struct ring_reader *) by_cpu;
	VEC(struct ring_reader *) heap; /* those that have an event */
	uint64_t from_ns;
	bool was_overtaken; /* by a writer, so events are missing */
};

/* Takes new views, which it borrows until the next. It passes over the events before `from_ns`. */
bool ring_merge_resume(struct ring_merge *merge, const ring_views *rings, uint64_t from_ns);
/* False once no event is left up to that time. */
bool ring_merge_next(struct ring_merge *merge, uint64_t until_ns, struct event *ret);
void ring_merge_clear(struct ring_merge *merge);
