/* Looks for known functions in a stack. */
#pragma once

#include "stack.h"

#define ANY_OF(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Accepts NULL for the name. */
bool contains_any(const char *name, const char *const *parts);
bool starts_with_any(const char *name, const char *const *prefixes);
/* NULL if it has none, or if the stack is NULL. */
const char *innermost_kernel_function(const struct stack *stack, const struct state *state);
/* Whether the name of any kernel frame contains any of the parts. */
bool has_kernel_function(const struct stack *stack, const struct state *state,
			 const char *const *parts);
/* Whether any frame of the program has exactly one of the names. */
bool has_user_function(const struct stack *stack, const struct state *state,
		       const char *const *names);
