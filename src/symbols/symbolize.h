/* Turns the addresses in a recording's stacks into symbol records, on the machine that ran them. */
#pragma once

#include "event.h"
#include "idmap.h"
#include "kernel_symbols.h"

/* A descriptor that the recorder holds for a file that may be out of its reach later. */
struct held_file {
	uint64_t file_id;
	int fd;
};

struct symbol_sources {
	const void *kernel_table; /* a cached one, or NULL */
	const module_list *modules;
	const struct held_file *held;
	size_t held_count;
};

struct wanted_address {
	const struct mapped_file *file;
	uint64_t offset;
	/* Where it was mapped, in case the process still has it. */
	uint32_t pid;
	uint64_t mapping_start, mapping_end, time_ns;
};

/* All zeros is an empty one. */
struct wanted {
	VEC(struct wanted_address) addresses;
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
