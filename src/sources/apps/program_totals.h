/*
 * Counts of programs' spans and losses that only ever grow, though rings come, go and are reset. It
 * reads other users' files, so only a worker does it.
 */
#pragma once

#include "idmap.h"
#include "latency_shared.h"
#include "name_table.h"

struct ring_counts {
	VEC(struct histogram) all;
	struct idmap by_key;
};

/* All zeros is an empty one. */
struct program_totals {
	struct name_table names;
	VEC(struct span_sum {
		struct histogram histogram;
		uint32_t uid;	    /* who had the name first */
	}) spans;		    /* by the number of the name */
	struct histogram all_spans; /* with those for whose names there was no room */
	uint64_t lost;
	struct ring_counts seen; /* by the last update */
};

void program_totals_update(struct program_totals *totals, int folder_fd, const char *boot_id);
void program_totals_clear(struct program_totals *totals);
