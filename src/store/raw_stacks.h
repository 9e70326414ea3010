/* Unwinds the copies of threads' stacks, so that only their frames reach a snapshot. */
#pragma once

#include "raw_stack_layout.h"
#include "unwind.h"

/* All zeros is an empty one. */
struct raw_stack {
	struct raw_head head;
	struct raw_awaited awaited;
	struct stack_copy copy;
};

void raw_stack_clear(struct raw_stack *stack);

/* Puts them in DWARF's order. It does nothing for a 32-bit program. */
void unwind_registers_of(const struct saved_registers *saved, uint64_t registers[UNWIND_REGISTERS]);

/* Puts stacks together from one ring's pages. Start with the first two members. */
struct raw_reader {
	/* It gets each whole stack. It may take that over, and must then leave all zeros. */
	void (*found)(void *context, struct raw_stack *stack);
	void *context;
	struct raw_stack stack;
	uint32_t pieces_left; /* 0 between stacks */
	uint64_t next_event;
};

void raw_reader_add(struct raw_reader *reader, const struct page *page);

/* All zeros is an empty one. */
struct raw_stacks {
	VEC(struct raw_stack) all;
	uint64_t from_ns; /* earlier ones are left out, and so are those of samples */
	bool has_failed;
};

/* Adds the stacks in one ring's pages. */
int raw_stacks_add(struct raw_stacks *stacks, const struct page *pages, size_t count);
void raw_stacks_clear(struct raw_stacks *stacks);

/* Writes the addresses from the one at `first` on, and the located frames. Returns their end. */
uint8_t *unwound_write(const struct unwound *user, size_t first, uint8_t *to);
/* Passes the records of a stack, whose user half has been unwound, to that one's `emit`. */
void raw_stack_emit(const struct raw_stack *stack, const struct unwound *user);
