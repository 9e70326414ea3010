/* A page's texts and stacks. Each is written once, and the rest of its data gives their numbers. */
#pragma once

#include "json.h"
#include "stack_tree.h"

/* In it, the text 0 is empty and the stack 0 is none. */
struct stack_tree html_stacks_new(void);
/* Accepts NULL. */
uint32_t html_text(struct stack_tree *stacks, const char *text);
/* Accepts NULL. */
uint32_t html_stack(struct stack_tree *stacks, const struct stack *stack,
		    const struct state *state);
/* Writes the members `texts`, `frames`, `stacks` and `stacks_are_cut`, so it comes last. */
void html_stacks_write(const struct stack_tree *stacks, struct json *json);
