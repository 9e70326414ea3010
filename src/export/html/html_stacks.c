#include "html_stacks.h"

#include <stdio.h>

#define NODES_MAX 100000
#define TEXT_MAX_BYTES 240

struct stack_tree html_stacks_new(void)
{
	struct stack_tree stacks = {.detail = TREE_OF_LINES, .nodes_max = NODES_MAX};
	html_text(&stacks, "");
	return stacks;
}

uint32_t html_text(struct stack_tree *stacks, const char *text)
{
	uint32_t number = name_table_add(&stacks->names, text ?: "");
	stacks->is_out_of_memory |= number == NO_INDEX;
	return number;
}

uint32_t html_stack(struct stack_tree *stacks, const struct stack *stack, const struct state *state)
{
	return stack && !stack_is_empty(stack) ? tree_add_stack(stacks, 0, stack, state) : 0;
}

void html_stacks_write(const struct stack_tree *stacks, struct json *json)
{
	json_open(json, "texts", "[");
	vec_each(name, &stacks->names.names) {
		char text[TEXT_MAX_BYTES + sizeof("…")];
		snprintf(text, sizeof(text), "%.*s%s", TEXT_MAX_BYTES, *name,
			 strlen(*name) > TEXT_MAX_BYTES ? "…" : "");
		json_string(json, NULL, text);
	}
	json_close(json, "]");
	json_open(json, "frames", "[");
	vec_each(frame, &stacks->frames)
		json_numbers(json, frame->name, frame->file == NO_INDEX ? 0 : frame->file,
			     frame->line, frame->is_kernel, frame->caller != NO_INDEX);
	json_close(json, "]");
	json_open(json, "stacks", "[");
	vec_each(node, &stacks->nodes)
		json_numbers(json, node->parent, node->frame);
	json_close(json, "]");
	json_bool(json, "stacks_are_cut", stacks->is_full);
}
