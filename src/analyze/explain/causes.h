/* What a type of cause means. Nothing outside its definition needs to know a type by name. */
#pragma once

#include <stdbool.h>

/* What the other thread that a cause names has to do with it. */
enum other_role {
	OTHER_IS_MENTIONED, /* the root is still the last thread of the chain */
	OTHER_HAS_THE_CPU,  /* it is the root, and is shown beside the chain */
	OTHER_ENDS_CHAIN,   /* it is the root, and becomes the chain's last thread */
};

struct cause;
struct cause_scene;

struct cause_type {
	const char *name; /* it goes into fingerprints and JSON, so it never changes */
	/* What the last thread of a chain "was". It may hold {cpu}, {other} and {detail}, and
	 * the ends of a connection as {own} and {peer}. */
	const char *phrase;
	const char *detailed_phrase; /* if set, replaces the phrase when there is a detail */
	/* If set, these two replace both for many waits in a row. They may also hold {count}. */
	const char *repeated_phrase, *repeated_detailed_phrase;
	/* What to do next. It may also hold {root}, the culprit; {function}, where that was; and
	 * {container}, that one's, or else the culprit again. */
	const char *advice, *repeated_advice;
	const char *fixed_detail; /* for JSON, if that is the same for all of the type */
	/* Optional. It fills in what only this type knows, for the few causes that are shown. */
	void (*complete)(struct cause *cause, const struct cause_scene *scene);
	enum other_role other_role;
	bool is_unknown;    /* users see the name `unknown` */
	bool lacks_memory;  /* more --memory would have shown it */
	bool is_own_work;   /* the thread was running its own code */
	bool is_external;   /* it struck whichever thread was there, which says nothing of it */
	bool is_of_process; /* which of its threads did it, and where, is a matter of chance */
	bool is_permanent;  /* it never ends, so it may be much older than the history */
};

/* The types that are used in several files. Any other is private to its provider. */
extern const struct cause_type cause_unknown, cause_no_history, cause_deadlock, cause_running,
	cause_irq, cause_irqoff, cause_reclaim, cause_sleep, cause_io, cause_network, cause_stopped,
	cause_lock, cause_wait, cause_gc;
