/*
 * Writes one segment. It stands alone like a snapshot, and the state comes before the events that
 * need it, so what has been written is readable whenever the writer stops.
 */
#pragma once

#include "page_batch.h"
#include "snapshot_writer.h"
#include "stack_names.h"
#include "state_log.h"
#include "store.h"
#include "summary.h"

struct segment_setup {
	const char *dir;
	const struct summary *summary; /* of when the worker began */
	struct ring_identity identity;
	struct state_pages state_pages;
	/* As of now. It is called only if an event has addresses of code. */
	struct symbol_sources (*symbols)(void *context);
	void *context;
	const struct bytes *definitions;
	bool with_mappings;
	bool needs_state; /* to look things up in. A copy takes megabytes where forks are many. */
};

/* All zeros is none. */
struct segment {
	const struct segment_setup *setup;
	struct draft file;
	struct snapshot_writer *writer;
	struct summary summary;
	uint64_t opened_ns, base_bytes, bytes;

	struct state_cursor cursor;
	struct bytes records; /* the state that it has, with `needs_state` */
	struct state *state;  /* NULL when those have changed */
	struct stack_names names;
	struct idmap defined; /* hashes of programs' records */
	struct chunk_packer unpacker;
};

/* Its events come from `from_ns` on, and all of them from `whole_from_ns` on. */
int segment_open(struct segment *segment, const struct segment_setup *setup, uint64_t ordinal,
		 uint64_t from_ns, uint64_t whole_from_ns, struct error *err);
/* Writes what is new in the state. -ESTALE if it has been squashed, which takes a new segment. */
int segment_follow_state(struct segment *segment);
/* Borrowed until the next call that writes. NULL when memory ran out. */
const struct state *segment_state(struct segment *segment);

/* These fail with a negative errno, after which the segment can only be closed. */
int segment_add(struct segment *segment, const struct page_batch *batch, const void *packed);
/* Writes those of programs' records that it does not have yet. */
int segment_define(struct segment *segment, const struct bytes *records);
/* Looks up and writes the symbols that its events still lack. */
int segment_name(struct segment *segment);
int segment_finish(struct segment *segment, uint64_t end_ns);

/* Leaves an unfinished file as it is, unless it has no events. */
void segment_close(struct segment *segment);
