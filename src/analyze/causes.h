/* The kinds of cause, and what a wait's kernel stacks say about it. */
#pragma once

#include "stack.h"

enum cause_kind {
	CAUSE_UNKNOWN,
	CAUSE_RUNNING,
	CAUSE_PREEMPTED,
	CAUSE_THROTTLED,
	CAUSE_SLEEP,
	CAUSE_IO,
	CAUSE_NETWORK,
	CAUSE_RECLAIM,
	CAUSE_IRQ,
	CAUSE_IRQOFF,
	CAUSE_STOPPED,
	CAUSE_DEADLOCK,
	CAUSE_LOCK,
	CAUSE_WAIT,
	/* These two are `unknown` to users, with a reason. */
	CAUSE_NO_HISTORY,
	CAUSE_PAUSE,
	CAUSE_KIND_END,
};

const char *cause_name(enum cause_kind kind);

struct wait_reason {
	enum cause_kind kind; /* if nobody is known to have ended it */
	const char *what;     /* "a pipe"; NULL if it is not known */
	bool expects_signals;
};

extern const struct wait_reason mutex_wait, file_lock_wait, kernel_lock_wait, timer_wait;

/* From the stack of the thread that waits. Never NULL. */
const struct wait_reason *wait_reason(const struct stack *stack, const struct state *state);

/* From the stack of the interrupt that ended a wait. CAUSE_WAIT if it does not say. */
enum cause_kind wakeup_cause(const struct stack *stack, const struct state *state);
/* Whether the interrupt was the running task delivering its own packet to this machine. */
bool wakeup_is_loopback(const struct stack *stack, const struct state *state);
