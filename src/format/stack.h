/* A call stack, wherever it was recorded, and the names of its frames. */
#pragma once

#include "state.h"

/* Whatever is not known is NULL. */
struct frame {
	uint64_t address;
	bool kernel;
	struct place place;
	const struct symbol *symbol;
	/* Where the symbol is looked up: a return address lies one past its call. */
	uint64_t lookup_offset;
};

static inline size_t stack_depth(const struct stack *stack)
{
	return (size_t)stack->kernel_frames + stack->user_frames;
}

/* Resolves one frame, innermost first. False past the last. */
bool stack_frame(const struct stack *stack, const struct state *state, size_t index,
		 struct frame *ret);
/* The index of the first frame that is not the recorder's own way into a tracepoint. */
size_t stack_start(const struct stack *stack, const struct state *state);
/* An instruction of the kernel's, as a frame. */
struct frame kernel_frame(const struct state *state, uint64_t address, uint64_t time_ns);

/* Why a frame has no symbol. */
const char *frame_unknown_reason(const struct frame *frame);
