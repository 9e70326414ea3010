/* Where one CPython process has what its stacks are made of. BPF programs include this too. */
#pragma once

#include "raw_stack_layout.h"

/* The same in every version. */
#define GIL_HOLDER 8
#define GIL_LOCKED 16
#define GIL_CONDITION 32
#define GIL_CONDITION_END 80
/* From 3.12 on, a frame with this owner or a later one lies on the native stack, and has no code.
 */
#define OWNED_BY_NATIVE_CODE 3

/* But for the first three, these are offsets. One that a version lacks is 0. */
struct python_layout {
	__u64 interpreters_address; /* of the pointer to the first */
	__u64 gil_address;	    /* until 3.11; later each interpreter points to its own */
	__u16 minor;
	__u16 interpreter_next, interpreter_threads, interpreter_gil, interpreter_collecting;
	__u16 thread_next, thread_pointer, thread_tid, thread_frame;
	/* Until 3.12: a variable of each native call of the interpreter. */
	__u16 thread_call, call_frame, call_previous;
	__u16 frame_previous, frame_code, frame_instruction, frame_owner, frame_locals;
	__u16 code_name, code_file, code_lines, code_first_line, code_instructions;
};
