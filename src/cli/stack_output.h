/* Writes stacks, as lines of text or as JSON. */
#pragma once

#include "json.h"
#include "stack.h"

/* One line for each frame, with its address. */
void output_stack_text(struct output *out, const struct stack *stack, const struct state *state);
/* Names alone, and of the kernel's frames only those that say most. */
void output_stack_brief(struct output *out, const struct stack *stack, const struct state *state,
			const char *indent);
/* An array of frames; null if it has none and that is `unknown`. */
void output_stack_json(struct json *json, const struct stack *stack, const struct state *state,
		       bool unknown);
