/* Unwinds the copies of threads' stacks, so that only their frames reach a snapshot. */
#pragma once

#include "raw_stack_layout.h"
#include "unwind.h"

/* All zeros is an empty one. */
struct raw_stacks {
	VEC(struct raw_stack {
		struct raw_head head;
		struct raw_awaited awaited;
		struct stack_copy copy;
	}) all;
};

/* Puts them in DWARF's order. It does nothing for a 32-bit program. */
void unwind_registers_of(const struct saved_registers *saved, uint64_t registers[UNWIND_REGISTERS]);

/* Adds the stacks in one ring's pages that were copied at `from_ns` or later. */
int raw_stacks_add(struct raw_stacks *stacks, const struct page *pages, size_t count,
		   uint64_t from_ns);
void raw_stacks_clear(struct raw_stacks *stacks);

#define UNWOUND_MAX_BYTES (RAW_KERNEL_FRAMES * sizeof(uint64_t) + sizeof(struct unwound))

/* Makes the record of a stack whose user half has been unwound. It borrows `frames`. */
struct state_record raw_stack_record(const struct raw_stack *stack, const struct unwound *user,
				     uint8_t frames[UNWOUND_MAX_BYTES]);
/* The record to follow that one, which borrows from the stack. False if it would say nothing. */
bool raw_stack_awaited(const struct raw_stack *stack, struct state_record *ret);
