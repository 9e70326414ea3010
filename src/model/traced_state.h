/* Learns from the boot's own events what no recorder was there to see: tasks, modules and slabs. */
#pragma once

#include "event.h"

/* All zeros is an empty one. */
struct traced_state {
	struct bytes records;
	struct idmap pid_by_tid;
	int64_t slab_growth; /* allocations, less frees */
};

/* Takes the events in time order, each with the time that it will have. */
void traced_state_add(struct traced_state *boot, const struct event *event, uint64_t time_ns);
void traced_state_clear(struct traced_state *boot);

/* Whether the events that `slab_growth` needs are all there. */
bool traced_state_counts_slabs(const struct trace_catalog *catalog);
