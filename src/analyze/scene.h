/* Where a thread was: one stack that speaks for a stretch of time, and its guilty function. */
#pragma once

#include "evidence.h"

/* What is not known is NULL, or has no frames. */
struct scene {
	struct stack stack;
	/* The innermost of the program's own, as opposed to the C library's; and its caller. */
	const char *function, *caller;
};

struct scene scene_of_stack(const struct stack *stack, const struct state *state);
/* The stack that goes deepest into the functions that most of the thread's stacks share. */
struct scene scene_of_run(const struct evidence *evidence, uint32_t tid, struct interval time);
