/* `diff` as one page: its findings, and flame graphs of what has changed. */
#pragma once

#include "comparison.h"
#include "stack_tree.h"

struct diff_page {
	const struct comparison *comparison;
	const char *const *paths; /* of each side */
	struct stack_tree stacks;
	VEC(struct diff_weight {
		uint32_t stack, site;
		bool is_wait;
		uint64_t ns[SIDE_END];
	}) weights;
	struct idmap weight_by_stack;
};

/* Call it before the comparison is measured. Both must then stay where they are. */
void diff_page_start(struct diff_page *page, struct comparison *comparison,
		     const char *const *paths);
void diff_page_clear(struct diff_page *page);
