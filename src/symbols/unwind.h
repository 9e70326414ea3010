/* Turns a copy of a thread's stack into return addresses, by its files' .eh_frame. */
#pragma once

#include "mapped_files.h"

/* By DWARF's numbers. */
#define UNWIND_REGISTERS 17
#define UNWIND_SP 7
#define UNWIND_IP 16

struct stack_copy {
	uint32_t pid;
	uint64_t time_ns;
	uint64_t registers[UNWIND_REGISTERS];
	uint64_t address; /* of the first byte */
	struct bytes bytes;
};

/* Keeps each file's tables for all the processes that map it. Start with the first two members. */
struct unwinder {
	const struct state *state;
	const struct symbol_sources *sources;
	VEC(struct unwind_file) files;
	struct idmap file_by_id;
};

/* Returns the number of frames, innermost first. It stops where it would have to guess. */
size_t unwind(struct unwinder *unwinder, const struct stack_copy *copy, uint64_t *frames,
	      size_t most);
void unwinder_clear(struct unwinder *unwinder);
