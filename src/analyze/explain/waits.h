/* What a thread waited for, going by its stacks and by the way in which the wait ended. */
#pragma once

#include "causes.h"
#include "evidence.h"

/* The events that tell of a long wait's end, whether it was interruptible or not. */
#define SERIES_WAITS LATENCY_SLEEP

struct wait_reason {
	const char *name;		/* it goes into fingerprints, so it never changes */
	const char *what;		/* for people: "a pipe" */
	const struct cause_type *cause; /* if no other thread is known to be behind it */
	const char *link;    /* leads to the thread that ended it, unless "waited for" does */
	const char *advice;  /* replaces that of the cause */
	bool has_other_side; /* another thread or machine can end it */
	bool repeats_cause;  /* it says nothing that its cause does not */
	bool expects_signals;
};

extern const struct wait_reason mutex_wait, file_lock_wait, kernel_lock_wait, timer_wait;

/* Going by the frames of the thread that waits. NULL if they do not say. */
const struct wait_reason *wait_reason(const struct stack *stack, const struct state *state);

/* What is known about one wait. It borrows from the evidence, and what is not known is NULL. */
struct wait {
	struct thread_stacks seen; /* taken while it lasted */
	const struct stack *stack; /* the fullest */
	const struct wait_reason *reason;
	const struct observation *ended;     /* its own event */
	const struct observation *interrupt; /* that which ended it */
	const struct cause_type *cause;	     /* if no other thread is known to be behind it */
	bool was_signalled;
	bool was_cut_short; /* by a timer, or by a signal that it was not for */
	bool trusts_waker;  /* whoever ended it may well be what it was for */
};

struct wait wait_describe(const struct evidence *evidence, uint32_t tid,
			  const struct segment *segment);
/* The same as that result's `stack`, for less work. */
const struct stack *wait_stack(const struct evidence *evidence, uint32_t tid,
			       const struct segment *segment);
/* Whether the interrupt that ended it was the running task sending a packet to this machine. */
bool wait_ended_by_loopback(const struct wait *wait, const struct state *state);
