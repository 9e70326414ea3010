/* Finds the stalls in a snapshot. A thread that idly waits for work is none. */
#pragma once

#include "reader.h"
#include "waits.h"

#define STALLS_MAX 20
/* With no threshold to go by, this is a stall. */
#define STALL_LEAST_NS (10 * NS_PER_MS)

struct found_stall {
	struct stall stall;
	bool is_trigger, is_breach;
	/* A lock that only a stack shows, after which the stall is named; or NULL. */
	const struct wait_reason *lock;
	bool has_request; /* it is a request or a loop, with the victims of its group */
	struct slow_request request;
};

typedef VEC(struct found_stall) found_stalls;

/* A stall's record may come this long after its end. */
#define STALL_LATENESS_NS NS_PER_S

/* A snapshot with this end has every stall that had ended by the result. */
static inline uint64_t stalls_settled_ns(uint64_t end_ns)
{
	return end_ns - LESSER(end_ns, STALL_LATENESS_NS);
}

/* Which stalls are wanted. All zeros means the STALLS_MAX longest. */
struct stall_choice {
	size_t most;
	uint64_t since_ns;   /* those that had ended by then are left out, unless they triggered */
	bool wants_breaches; /* alone, if the recorder had any rules */
	const char *container; /* those that are surely elsewhere take no place among the most */
	/* Stalls that the recorder has heard of. They count if the file no longer has their events.
	 */
	const struct stall *reported;
	size_t reported_count;
	/* If set, those are left out whose ids have this index in it. */
	const struct idmap *known_ids;
	uint32_t known_mark;
};

/*
 * Reads the latency events into the evidence, and programs' spans. The stalls are the trigger's and
 * others over their thresholds; or if there are none, the worst that can be found. Returns how many
 * more there are than `most`. The caller frees the list.
 */
int stalls_find(struct reader *reader, const struct stall_choice *choice, struct evidence *evidence,
		found_stalls *ret, struct error *err);
/* The same in every snapshot that holds it, whether or not it has ended. Never 0. */
uint64_t stall_id(const struct found_stall *found, const struct summary *summary);
