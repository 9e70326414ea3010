/* Turns a copy of a thread's stack into frames, with the unwinder that suits each one's code. */
#pragma once

#include "mapped_files.h"
#include "unwinder.h"

/* Keeps each file open for all the processes that map it. Start with the first two members. */
struct unwinding {
	const struct state *state;
	const struct symbol_sources *sources;
	VEC(struct unwind_file) files;
	struct idmap file_by_id;
};

/* Replaces the frames in `result`. It stops where it would have to guess. */
void unwind(struct unwinding *unwinding, const struct stack_copy *copy, struct unwound *result);
/*
 * Whether some frame's caller has this stack pointer. It is also true if, short of that, the stack
 * leads into code that no unwinder knows.
 */
bool unwind_may_reach(struct unwinding *unwinding, const struct stack_copy *copy,
		      uint64_t stack_pointer);
void unwinding_clear(struct unwinding *unwinding);
