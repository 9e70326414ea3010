/* A call stack, wherever it was recorded, and the names of its frames. */
#pragma once

#include "state.h"

#include <limits.h>

/* One call in a stack. Whatever is not known is NULL. */
struct frame {
	const char *function; /* within a state, the frames of one function share this pointer */
	const struct location *location; /* NULL if a symbol is all that names the frame */
	bool kernel;
	/* An interpreter's frames have no address, and then the rest is zero. */
	bool has_address;
	uint64_t address;
	struct place place;
	const struct symbol
		*symbol; /* around the address; an inlined frame is not that function's */
	/* Where the symbol is looked up: a return address lies one past its call. */
	uint64_t lookup_offset;
};

/* An inlined frame shares its address with the next one. */
static inline bool frame_is_inlined(const struct frame *frame)
{
	return frame->location && frame->location->caller;
}

/* The `language` of a frame that is no call, but says something about its stack. */
#define MARK_LANGUAGE "mark"
#define MARK_OF_CUT "[cut]" /* frames are missing here */
#define MARK_OF_COLLECTION "[gc]"

static inline bool frame_is_mark(const struct frame *frame)
{
	return frame->location && strcmp(frame->location->language, MARK_LANGUAGE) == 0;
}

/* Whether a runtime has named it, as opposed to a file. */
static inline bool frame_is_managed(const struct frame *frame)
{
	return frame->location && !frame->place.file && !frame_is_mark(frame);
}

/* The number of addresses, which may stand for fewer or more frames. */
static inline size_t stack_depth(const struct stack *stack)
{
	return (size_t)stack->kernel_frames + stack->user_frames;
}

/* The length of what `frames` points to. */
static inline size_t stack_bytes(const struct stack *stack)
{
	return frames_bytes(stack_depth(stack), stack->located_frames);
}

static inline struct located_frame stack_located_frame(const struct stack *stack, size_t index)
{
	struct located_frame located;
	memcpy(&located,
	       stack->frames + stack_depth(stack) * sizeof(uint64_t) + 1 + index * sizeof(located),
	       sizeof(located));
	return located;
}

static inline bool stack_is_empty(const struct stack *stack)
{
	return !stack_depth(stack) && !stack->located_frames;
}

/*
 * One address, named by its symbol alone. False past the last. It serves to recognise the kernel's
 * functions; whatever shows a stack walks it instead.
 */
bool stack_frame(const struct stack *stack, const struct state *state, size_t index,
		 struct frame *ret);

/* Steps through all of a stack's frames, innermost first. */
struct frame_walk {
	const struct stack *stack;
	const struct state *state;
	size_t index, located;		   /* of the next address, and the next located frame */
	const struct location *of_address; /* what a located frame has said of that address */
	bool is_plain; /* each address is one frame, and only symbols name them */
	struct frame frame;
};

/* `first` is the index of an address: usually stack_start(), or the number of kernel frames. */
struct frame_walk frame_walk_from(const struct stack *stack, const struct state *state,
				  size_t first);
const struct frame *frame_next_located(struct frame_walk *walk);

/* The frame is borrowed until the next call, and NULL at the end. */
static inline const struct frame *frame_next(struct frame_walk *walk)
{
	if (!walk->is_plain)
		return frame_next_located(walk);
	return stack_frame(walk->stack, walk->state, walk->index++, &walk->frame) ? &walk->frame
										  : NULL;
}

/* The index of the first address that is not the recorder's own way into a tracepoint. */
size_t stack_start(const struct stack *stack, const struct state *state);

struct frame_list {
	struct frame *frames; /* NULL if there is no stack */
	size_t count;
};

/* All the frames from stack_start() on. The caller frees them; they are NULL if memory ran out. */
struct frame_list stack_resolve(const struct stack *stack, const struct state *state);

/* An instruction of the kernel's, as a frame. */
struct frame kernel_frame(const struct state *state, uint64_t address, uint64_t time_ns);

/* Like " (cart.c:88)", to follow the function's name. Empty if the file is not known. */
struct source_text {
	char text[NAME_MAX + 16];
};
struct source_text frame_source_text(const struct frame *frame);
/* Why a frame has no function. */
const char *frame_unknown_reason(const struct frame *frame);
/* Whether a file is the C or C++ library, the loader, the vDSO or lookback's own library. */
bool is_system_library(const char *path);
