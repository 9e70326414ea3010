/* Unwinds the copies of threads' stacks, so that only return addresses reach a snapshot. */
#pragma once

#include "capture.h"
#include "unwind.h"

/* All zeros is an empty one. */
struct raw_stacks {
	VEC(struct raw_stack {
		struct raw_head head;
		struct stack_copy copy;
	}) all;
};

/* Adds the stacks in one ring's pages that were copied at `from_ns` or later. */
int raw_stacks_add(struct raw_stacks *stacks, const struct page *pages, size_t count,
		   uint64_t from_ns);
/* Adds the stacks of threads that are waiting now. Gives up on a process whose memory is locked. */
int raw_stacks_add_waiting(struct raw_stacks *stacks, const struct capture_view *view);
void raw_stacks_clear(struct raw_stacks *stacks);

#define UNWOUND_FRAMES_MAX (RAW_KERNEL_FRAMES + STACK_MAX_FRAMES)

/* The record borrows `frames`. */
struct state_record raw_stack_unwind(const struct raw_stack *stack, struct unwinder *unwinder,
				     uint64_t frames[UNWOUND_FRAMES_MAX]);
