/* Turns a copy of a thread's stack into frames, with the unwinder that suits each one's code. */
#pragma once

#include "unwind_files.h"

/* Replaces the frames in `result`. Where it would have to guess, it marks the stack as cut. */
void unwind(struct unwinding *unwinding, const struct stack_copy *copy, struct unwound *result);
/*
 * Whether some frame's caller has this stack pointer. It is also true if, short of that, the stack
 * leads into code that has no unwinding tables.
 */
bool unwind_may_reach(struct unwinding *unwinding, const struct stack_copy *copy,
		      uint64_t stack_pointer, uint64_t return_address);
