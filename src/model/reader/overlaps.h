/*
 * The snapshots of a folder mostly hold the same events. This keeps how far the chunks that have
 * been unpacked reach for each writer, so that a chunk is read only where it has something new.
 */
#pragma once

#include "idmap.h"
#include "snapshot_layout.h"
#include "summary.h"

/* All zeros is an empty one. */
struct overlaps {
	VEC(struct chunk_header) furthest;
	struct idmap by_writer;
};

/* Stands for the chunk's writer. 0 if that takes its pages, and `raw` is NULL or has none. */
uint64_t overlap_key(const struct summary *file, const struct chunk_header *chunk,
		     const struct bytes *raw);
/* Up to when other chunks have all of this one's events; UINT64_MAX if up to its end. Chunks must
 * be noted and asked about in the order of the times from which they are read. */
uint64_t overlaps_known_until(const struct overlaps *overlaps, uint64_t key,
			      const struct chunk_header *chunk);
/* Takes a chunk whose events will all be read. One that lacks some of its writer's is ignored. */
void overlaps_note(struct overlaps *overlaps, uint64_t key, const struct chunk_header *chunk,
		   const struct bytes *raw);
void overlaps_clear(struct overlaps *overlaps);
