/* What a thread waited for, going by its stacks and by the way in which the wait ended. */
#pragma once

#include "evidence.h"
#include "wait_reasons.h"

/* The events that tell of a long wait's end, whether it was interruptible or not. */
#define SERIES_WAITS LATENCY_SLEEP

/* What is known about one wait. It borrows from the evidence, and what is not known is NULL. */
struct wait {
	struct thread_stacks seen; /* taken while it lasted */
	const struct stack *stack; /* the fullest */
	const struct socket_facts *socket;
	const char *file; /* whose page it was for */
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
/* Since when the thread had been waiting at this wait's place. `ended` is its event, or NULL. */
uint64_t wait_place_since_ns(const struct segment *wait, const struct observation *ended);
