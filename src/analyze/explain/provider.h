/*
 * The first stage of an explanation. A provider is asked about one stretch of a subject's time, and
 * claims the parts for which it has evidence. To add a cause, write a provider that claims time for
 * a new `struct cause_type`, and give it a row in precedence.c.
 */
#pragma once

#include "precedence.h"
#include "waits.h"

/* Some time in which the subject did one thing. */
struct stretch {
	const struct evidence *evidence;
	const struct stall *stall;
	const struct slow_request *request; /* if the stall is one */
	enum subject subject;
	uint32_t tid;	/* of the thread, or else the one that the stall names */
	unsigned depth; /* how many edges lead here from the stall's own subject */
	/* All of that activity, which may reach beyond `time`. Only a thread's is ever known. */
	const struct segment *segment;
	/* Only if the activity is a wait. It ends with the last wait that resumed it. */
	struct wait wait;
	uint64_t wait_end_ns;
	struct interval time;
	/* Takes the claims, which must come in time order. It cuts off whatever lies outside the
	 * stretch or has been claimed before. */
	void (*take)(struct stretch *stretch, struct claim *claim);
};

/* How it is known that one thread waited for another, from the strongest evidence down. */
enum edge_basis {
	BASIS_NONE,
	BASIS_LOCK_OWNER,   /* the owner was read from the lock */
	BASIS_SOCKET_PEER,  /* it sent the packet that ended the wait */
	BASIS_SAME_REQUEST, /* it had the request then */
	BASIS_SAME_CPU,	    /* it kept the waiter's CPU from doing anything else */
	BASIS_CREATOR,	    /* it had yet to create the thread */
	BASIS_WAKEUP,	    /* it ended the wait, and nothing more is known */
};

/* How the stall's own subject spent its time. */
enum time_use {
	USE_AS_SCHEDULED, /* in a claim: whatever the segment's activity says */
	USE_RUNNING,
	USE_RUNNABLE,
	USE_BLOCKED,
	USE_INTERRUPTED,
	USE_UNKNOWN,
	USE_END,
};

/*
 * Either an interval that has a cause, or an edge: an interval in which the subject waited for
 * another thread, whose own time is then divided in turn. It borrows from the evidence.
 */
struct claim {
	struct interval time;
	const struct cause_type *cause;	  /* NULL for an edge */
	enum edge_basis basis;		  /* of an edge */
	const struct wait_reason *reason; /* what the subject waited on, if known */
	uint32_t other_tid; /* where an edge leads, or a thread that the cause names */
	bool is_retried;    /* of an edge: the subject will go on waiting for that thread after this
			       wait */
	bool other_is_real_time;
	enum time_use use;
	/* The rest is optional. It says more about a cause than the subject's own activity does. */
	const struct observation *event; /* which measured it */
	const char *handler, *function;	 /* either is the cause's detail */
	const struct stack *stack;
	const struct slow_request *request; /* whose upstream it is about */
};

#define CLAIM(stretch, ...) (stretch)->take(stretch, &(struct claim){__VA_ARGS__})
