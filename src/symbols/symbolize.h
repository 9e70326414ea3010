/* Turns the addresses in a recording's stacks into symbol records, on the machine that ran them. */
#pragma once

#include "mapped_files.h"
#include "stack.h"

/* All zeros is an empty one. */
struct wanted {
	VEC(struct mapped_address) addresses;
	struct idmap seen;
};

/* Notes a frame for naming. False when memory ran out. */
bool wanted_add(struct wanted *wanted, const struct frame *frame, uint32_t pid, uint64_t time_ns);
void wanted_clear(struct wanted *wanted);

/*
 * Calls back with symbol records, file by file, or with the reason why a file has none. Names come
 * only from a file that is provably the one that was mapped.
 */
void symbolize(struct wanted *wanted, const struct state *state,
	       const struct symbol_sources *sources,
	       void (*emit)(void *context, const struct state_record *record), void *context);
