/* Where a thread was: one stack that stands for some of its time, and the function to name. */
#pragma once

#include "evidence.h"

/* It borrows from the evidence. What is not known is NULL. */
struct code_site {
	const struct stack *stack; /* it has frames */
	/* The innermost of the program's own, as opposed to the C library's; and its caller. Within
	 * a state, a function is known by this pointer, as in struct frame. */
	const char *function, *caller;
	const struct location *location; /* within that function */
	/* Of a run: the innermost that nearly all its stacks have, which chance hardly changes. */
	const char *steady_function;
};

/* Accepts NULL. */
struct code_site site_of_stack(const struct stack *stack, const struct state *state);
/* Passes over installed libraries too, since only their caller knows what the wait is for. */
struct code_site site_of_waiting_stack(const struct stack *stack, const struct state *state);
/* Takes the stack that goes deepest into the functions that most of the thread's stacks share. */
struct code_site site_of_run(const struct evidence *evidence, uint32_t tid, struct interval time);
typedef bool (*stack_test)(const struct stack *stack, const struct state *state,
			   const void *context);
/* Whether more than half of the stacks that the thread left while it ran pass the test. */
bool run_mostly_shows(const struct evidence *evidence, uint32_t tid, struct interval time,
		      stack_test test, const void *context);
/* The two innermost return addresses outside the system's libraries. One that is missing is 0. */
void site_returns(const struct stack *stack, const struct state *state, uint64_t returns[2]);
/* Of a function's name without the suffix of a compiler's clone or part. Accepts NULL. */
size_t function_stem_length(const char *name);
