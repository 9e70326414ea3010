/*
 * What two recordings are compared by. Each figure is time that went to one thing, and is compared
 * as a rate: so much in each second.
 */
#pragma once

#include "actor.h"
#include "kinds.h"
#include "profile_layout.h"

enum side { SIDE_GOOD, SIDE_BAD, SIDE_END };

/* From the one that says most about a cause to the one that says least. */
enum figure_type {
	FIGURE_CAUSE,	 /* stalls with one fingerprint */
	FIGURE_FUNCTION, /* on a CPU, with all that it calls */
	FIGURE_WAIT,	 /* off the CPU */
	FIGURE_SERVICE,
	FIGURE_PROCESS, /* on a CPU */
	FIGURE_KIND,
	FIGURE_TYPE_END
};

/* A side's time is cut into so many, to show how much the use of the CPUs varies by itself. */
#define SLICES 16

struct tally {
	uint64_t count, ns;
	double squares; /* the sum of those of the durations */
	union {
		uint64_t slice_ns[SLICES];	     /* for what is on a CPU */
		uint64_t buckets[HISTOGRAM_BUCKETS]; /* for a service or a kind */
	};
};

struct figure {
	enum figure_type type;
	const char *process, *name; /* either may be NULL */
	const char *detail;	    /* a cause's verdict, or the function of a wait; may be NULL */
	struct tally sides[SIDE_END];
	uint64_t depths;      /* of a function: from the innermost frame, summed over its samples */
	uint64_t last_sample; /* that it was counted for */
	bool may_be_idle;     /* a wait of a kind in which threads wait for work */
	bool is_shown_only;   /* other figures say the same better */

	/* These are set by comparison_judge(). */
	double change; /* in seconds each second; above 0 if BAD is worse */
	double weight;
	bool is_beyond_noise;
};

/* A CPU sample, or a long wait that is not one for work. It borrows from its event. */
struct measured_stack {
	enum side side;
	bool is_wait;
	const char *process;
	const struct stack *stack;
	const struct state *state;
	uint64_t ns;
};

/* All zeros is an empty one. */
struct comparison {
	void (*take_stack)(void *context, const struct measured_stack *measured); /* may be NULL */
	void *context;
	VEC(struct figure) figures; /* once judged: those beyond noise first, each part by weight */
	struct idmap by_key;
	/* The time that each side's figures of a type are from. With 0, that type is not compared.
	 */
	uint64_t over_ns[SIDE_END][FIGURE_TYPE_END];
	VEC(struct wait_site {
		uint32_t figure;
		const char *function;
		uint64_t ns[SIDE_END];
	}) wait_sites;
	struct idmap wait_site_by_key;
	struct pool pool; /* its `failed` is the whole comparison's */
};

/* Finds or adds one. It is valid until the next call, and NULL if memory ran out. A `key` that is
 * not 0 stands for it in place of its names. */
struct figure *comparison_figure(struct comparison *comparison, enum figure_type type,
				 const char *process, const char *name, uint64_t key);
void tally_add(struct tally *tally, uint64_t ns);
/* In seconds each second. */
double figure_rate(const struct comparison *comparison, const struct figure *figure,
		   enum side side);
void comparison_clear(struct comparison *comparison);
