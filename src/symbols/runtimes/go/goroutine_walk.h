/*
 * Go runs C code, and much of its own runtime, on the thread's stack. The callers are then on the
 * goroutine's, and this finds them by their frame pointers. BPF programs do that for a thread that
 * runs, and a worker for one that waits. Whoever includes this defines go_read() and GO_FUNCTION.
 */
#pragma once

#include "raw_stack_layout.h"

/* Offsets in the runtime's structures `g` and `m`. */
enum {
	G_STACK_LOW = 0,
	G_STACK_HIGH = 8,
	G_M = 48,
	G_SAVED_G = 72,
	G_SAVED_FRAME = 104,
	M_G0 = 0,
	M_CURRENT_G = 192,
	/* Both of the larger offsets are this much less since Go 1.25. */
	SAVED_RESULT_BYTES = 8,
};

/* Start with the first four members. */
struct goroutine_walk {
	__u64 thread_pointer, stack_pointer, goroutine_register;
	__u64 reader; /* for go_read() */
	__u64 frame, stack_high;
};

static inline __attribute__((always_inline)) __u64 go_word(const struct goroutine_walk *walk,
							   __u64 pointer, __s64 offset)
{
	__u64 word = 0;
	return pointer > 0xffff && pointer % 8 == 0 &&
			       go_read(walk, &word, sizeof(word), pointer + (__u64)offset)
		       ? word
		       : 0;
}

/* It may be any program's thread: only Go's have these three pointers that lead back. */
GO_FUNCTION int goroutine_find(struct goroutine_walk *walk)
{
	if (!walk)
		return 0;
	__u64 g0 = go_word(walk, walk->thread_pointer, GOROUTINE_FROM_THREAD_POINTER),
	      m = go_word(walk, g0, G_M);
	if (!GOROUTINE_IS_ALWAYS_THERE && (!m || go_word(walk, m, M_G0) != g0)) {
		g0 = walk->goroutine_register;
		m = go_word(walk, g0, G_M);
	}
	if (!m || go_word(walk, m, M_G0) != g0)
		return 0;
	for (__s64 less = 0; less <= SAVED_RESULT_BYTES; less += SAVED_RESULT_BYTES) {
		__u64 g = go_word(walk, m, M_CURRENT_G - less);
		if (go_word(walk, g, G_M) != m || go_word(walk, g, G_SAVED_G) != g)
			continue;
		__u64 low = go_word(walk, g, G_STACK_LOW);
		walk->stack_high = go_word(walk, g, G_STACK_HIGH);
		walk->frame = go_word(walk, g, G_SAVED_FRAME - less);
		return walk->frame >= low && walk->frame < walk->stack_high &&
		       (walk->stack_pointer < low || walk->stack_pointer >= walk->stack_high);
	}
	return 0;
}

/* Returns 0 once the frames leave the goroutine's stack. */
GO_FUNCTION __u64 goroutine_next_caller(struct goroutine_walk *walk)
{
	__u64 saved[2] = {0};
	if (!walk || !walk->frame || walk->frame >= walk->stack_high ||
	    !go_read(walk, saved, sizeof(saved), walk->frame))
		return 0;
	walk->frame = !saved[0] || saved[0] > walk->frame ? saved[0] : walk->stack_high;
	return saved[1];
}

static inline __attribute__((always_inline)) void goroutine_fill(struct goroutine_walk *walk,
								 struct raw_goroutine *to)
{
	to->frame_pointer = walk->frame;
	for (int i = 0; i < GOROUTINE_CALLERS_MAX; i++)
		to->callers[i] = goroutine_next_caller(walk);
	to->has_more = walk->frame != 0;
}
