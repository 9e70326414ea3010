/* Infers where a frame's caller is from the instructions that lead on to its return. */
#pragma once

#include "unwinder.h"

/* Follows at most so many instructions. The rule has no kind if they do not tell. */
struct unwind_rule rule_from_code(const struct unwind_frame *frame, unsigned most_instructions);
/*
 * For a JIT's frame that was interrupted, and so may be half built or half gone. It looks only a
 * few instructions ahead. False, and the frame is as it was, if it is whole as far as they tell.
 */
bool step_out_of_partial_frame(struct unwind_frame *frame);
/* The same for a stub that may make no frame at all, and has its return address on top. */
bool step_out_of_frameless_code(struct unwind_frame *frame);
/* By how much the code up to `end` moves the stack pointer, if no branch is taken. */
bool stack_change_until(const struct unwind_frame *frame, uint64_t end, int64_t *ret);
/* False, and the frame is as it was, unless that leads to a return address. */
bool step_by_frame_pointer(struct unwind_frame *frame);
