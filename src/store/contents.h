/* All that goes into one snapshot, copied from a live recorder or found after a crash. */
#pragma once

#include "mapped_files.h"
#include "profile_records.h"
#include "store.h"

/* All zeros is an empty one. */
struct contents {
	struct summary summary;
	struct ring_identity identity; /* of the state's pages */
	struct naming naming;
	struct symbol_sources symbols;
	bool has_inner_tid; /* the tid of the summary's stall is as its program knows it */

	struct bytes state_records;
	ring_copies rings;
	uint64_t oldest_ns; /* of the events in those rings */
	struct program_rings programs;
	struct profile_pages profile_pages;
	/* Record strings; see contents_describe(). A source may add to the tables. */
	struct bytes described, tables;

	VEC(struct copy_memory {
		void *data;
		size_t bytes;
	}) memory;
};

void contents_clear(struct contents *contents);

/* Copies the rings up to their marks, and counts their events in the summary. */
int contents_copy_rings(struct contents *contents, const ring_views *rings, struct error *err);
/*
 * Call once `described` has the sources' records: profiles' starting points, and definitions. It
 * passes the definitions of ftrace's events on to the state and the tables.
 */
void contents_describe(struct contents *contents);
