/*
 * Finds a thread's frames in CPython's memory. BPF programs do that for a thread that runs, and a
 * worker for one that waits. Whoever includes this defines python_read() and PYTHON_FUNCTION.
 */
#pragma once

#include "python_layout.h"

/* Start with the first two members. */
struct python_walk {
	__u64 thread_pointer;
	__u64 reader; /* for python_read() */
	__u64 interpreter;
	__u64 thread; /* the one to try next, and then the one that was found */
	__u64 frame, call;
	__u32 is_collecting;
};

static inline __attribute__((always_inline)) __u64 python_word(const struct python_walk *walk,
							       __u64 address)
{
	__u64 word = 0;
	return python_read(walk, &word, sizeof(word), address) ? word : 0;
}

/* One thread may have an entry in each interpreter, of which only that with frames counts. */
PYTHON_FUNCTION int python_try_thread(const struct python_layout *layout, struct python_walk *walk,
				      __u64 thread)
{
	if (!layout || !walk || !thread ||
	    walk->thread_pointer - python_word(walk, thread + layout->thread_pointer) >
		    THREAD_RECORD_MAX_BYTES)
		return 0;
	walk->call = layout->thread_call ? python_word(walk, thread + layout->thread_call) : 0;
	walk->frame = python_word(walk, layout->thread_frame ? thread + layout->thread_frame
							     : walk->call + layout->call_frame);
	if (!walk->frame)
		return 0;
	walk->thread = thread;
	return 1;
}

/* Returns 1 if it has found the thread already, and else 0. */
PYTHON_FUNCTION int python_search_begin(const struct python_layout *layout,
					struct python_walk *walk)
{
	if (!layout || !walk)
		return 0;
	walk->interpreter = python_word(walk, layout->interpreters_address);
	walk->thread = python_word(walk, walk->interpreter + layout->interpreter_threads);
	__u64 gil = layout->gil_address
			    ?: python_word(walk, walk->interpreter + layout->interpreter_gil);
	if ((__u32)python_word(walk, gil + GIL_LOCKED) != 1 ||
	    !python_try_thread(layout, walk, python_word(walk, gil + GIL_HOLDER)))
		return 0;
	walk->is_collecting =
		(__u32)python_word(walk, walk->interpreter + layout->interpreter_collecting) == 1;
	return 1;
}

/* Returns 1 once it has found the thread, -1 if there is none, and else 0. */
PYTHON_FUNCTION int python_search_step(const struct python_layout *layout, struct python_walk *walk)
{
	if (!layout || !walk || !walk->interpreter)
		return -1;
	if (python_try_thread(layout, walk, walk->thread))
		return 1;
	if (walk->thread) {
		walk->thread = python_word(walk, walk->thread + layout->thread_next);
	} else {
		walk->interpreter = python_word(walk, walk->interpreter + layout->interpreter_next);
		walk->thread = python_word(walk, walk->interpreter + layout->interpreter_threads);
	}
	return 0;
}

PYTHON_FUNCTION __u32 python_code_check(const struct python_layout *layout,
					const struct python_walk *walk, __u64 code)
{
	if (!layout || !walk)
		return 0;
	__u64 mixed = python_word(walk, code + layout->code_name) * 0x9e3779b97f4a7c15ULL ^
		      python_word(walk, code + layout->code_lines);
	return (__u32)(mixed * 0x9e3779b97f4a7c15ULL >> 32) ^
	       (__u32)python_word(walk, code + layout->code_first_line);
}

/* Returns whether there was another frame. */
PYTHON_FUNCTION int python_next_frame(const struct python_layout *layout, struct python_walk *walk,
				      struct script_frame *ret)
{
	if (!layout || !walk || !ret || !walk->frame)
		return 0;
	__u64 frame = walk->frame;
	__u8 owner = layout->frame_owner ? (__u8)python_word(walk, frame + layout->frame_owner) : 0;
	walk->frame = python_word(walk, frame + layout->frame_previous);
	*ret = (struct script_frame){0};
	if (layout->minor >= 12 && owner >= OWNED_BY_NATIVE_CODE) {
		ret->stack_address = frame;
		return 1;
	}
	/* From 3.14 on, the lowest bits of a reference are flags. */
	ret->code = python_word(walk, frame + layout->frame_code) & ~3ULL;
	ret->check = python_code_check(layout, walk, ret->code);
	__u64 instruction = python_word(walk, frame + layout->frame_instruction);
	ret->offset =
		(__u32)(layout->minor == 10 ? instruction * 2
					    : instruction - ret->code - layout->code_instructions);
	/* In 3.11 the byte says that native code has made this call. In 3.10 it makes them all. */
	if (layout->minor == 10 || (layout->minor == 11 && owner)) {
		ret->stack_address = walk->call;
		walk->call = python_word(walk, walk->call + layout->call_previous);
	}
	return 1;
}

static inline __attribute__((always_inline)) void
python_fill(const struct python_layout *layout, struct python_walk *walk, struct raw_script *script)
{
	__u32 count = 0;
	for (int i = 0; i < SCRIPT_RECORD_FRAMES; i++)
		count += python_next_frame(layout, walk, &script->frames[i]) != 0;
	script->thread = walk->thread;
	script->count = count;
	script->is_collecting = (__u16)walk->is_collecting;
	script->has_more = walk->frame != 0;
}
