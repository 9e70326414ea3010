/* The things that threads are known to wait for, and how their stacks show which. */
#pragma once

#include "causes.h"
#include "stack.h"

struct wait_reason {
	const char *name;		/* it goes into fingerprints, so it never changes */
	const char *what;		/* for people: "a pipe" */
	const struct cause_type *cause; /* if no other thread is known to be behind it */
	/* Replaces that cause once it is known that most of a share's waits were for this. */
	const struct cause_type *exact_cause;
	const char *link;    /* leads to the thread that ended it, unless "waited for" does */
	const char *advice;  /* replaces that of the cause */
	bool has_other_side; /* another thread or machine can end it */
	bool repeats_cause;  /* it says nothing that its cause does not */
	bool expects_signals;
	bool is_for_anything; /* whoever ends it may have had other business with the thread */
};

extern const struct wait_reason mutex_wait, rwlock_wait, file_lock_wait, futex_wait, poll_wait,
	network_wait, dns_wait, timer_wait, gil_wait;

/* Going by the frames of the thread that waits. NULL if they do not say. */
const struct wait_reason *wait_reason(const struct stack *stack, const struct state *state);

/* For a lock of the kernel's that this function takes. Accepts NULL. */
const struct wait_reason *kernel_lock_reason(const char *caller);
/* Of the lock whose owner a stack names. */
const struct wait_reason *owned_lock_reason(const struct thread_stack *seen,
					    const struct state *state);
