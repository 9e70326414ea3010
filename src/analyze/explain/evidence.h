/* All that one snapshot says about its threads and CPUs, to be looked up by id and time. */
#pragma once

#include "slow_requests.h"

/* A latency event or a sample, with its own copy of the stack. */
struct observation {
	uint64_t key; /* see series_key() */
	struct interval time;
	struct occurrence what; /* all zeros for a sample */
	uint32_t cpu;
	struct stack stack;
};

/*
 * A series is a sequence of observations that are in time order and never overlap. There is one
 * for each latency kind and thread, unless a provider files its kinds in some other way.
 */
static inline uint64_t series_key(uint32_t series, uint32_t id)
{
	return (uint64_t)series << 32 | id;
}

#define SERIES_SAMPLES UINT32_MAX
/* Samples and segments are gathered from this long before each stall. */
#define STALL_LEAD_NS (100 * NS_PER_MS)

/* Start with the first two members, and set the next two before looking at a thread. */
struct evidence {
	const struct state *state;
	const struct precedence_row *precedence; /* the providers that will read it */
	const struct timeline *timeline;
	struct interval history; /* the time in which the timeline can be trusted */
	VEC(struct observation) observations;
	slow_requests requests; /* these overlap, so they are no series */
	uint64_t keys_used; /* a bit for each key's hash, which spares most look-ups their search */
	size_t *last_found; /* by a key's hash, since most searches end where the last one did */
};

/* Takes a latency event or a sample. False if memory ran out. */
bool evidence_add(struct evidence *evidence, const struct event *event);
/* Call it after adding events, and before any look-up. */
void evidence_sort(struct evidence *evidence);
void evidence_clear(struct evidence *evidence);

struct observations {
	const struct observation *first, *end;
};

/* Those of one series that touch the interval. */
struct observations evidence_find(const struct evidence *evidence, uint32_t series, uint32_t id,
				  struct interval time);
/* The first of those, or NULL. */
const struct observation *evidence_first(const struct evidence *evidence, uint32_t series,
					 uint32_t id, struct interval time);
/* The kernel function at the address that is an event's key, or NULL. */
const char *observed_function(const struct evidence *evidence, const struct observation *event);

struct thread_stacks {
	const struct thread_stack *first, *end;
};

/* The thread's unwound stacks from this time on, oldest first. */
struct thread_stacks evidence_stacks(const struct evidence *evidence, uint32_t tid,
				     uint64_t from_ns);
/* Those that were taken during a wait, even if that was after the history's end. */
struct thread_stacks evidence_wait_stacks(const struct evidence *evidence, uint32_t tid,
					  const struct segment *wait);

/* What a thread did that has no scheduler event in the whole history, going by its stacks. */
struct segment evidence_silent_segment(const struct evidence *evidence, uint32_t tid);
/* A segment that has not ended, with whatever the thread's stacks add to it. */
struct segment evidence_open_segment(const struct evidence *evidence, uint32_t tid,
				     const struct segment *open);
