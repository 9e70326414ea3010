/* Whose code a frame is. A verdict names the frame that is most the program's own. */
#pragma once

#include "stack.h"

/* From the least to the most. */
enum ownership {
	OWNED_BY_SYSTEM,   /* the kernel, the C library, or a way of waiting */
	OWNED_NATIVE,	   /* any other compiled code, which may be an interpreter */
	OWNED_BY_LANGUAGE, /* the standard library of a managed language, or a script's start */
	OWNED_BY_PACKAGE,  /* a third party's */
	OWNED_BY_PROGRAM,
};

enum ownership frame_ownership(const struct frame *frame);
/* What a C library calls to enter the kernel, whatever it has been asked to do. */
bool is_system_call_stub(const char *function);
