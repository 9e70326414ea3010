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

struct found_stalls {
	struct found_stall items[STALLS_MAX + 1];
	size_t count;
};

/*
 * Reads the latency events into the evidence, and programs' spans. The stalls are the trigger's and
 * others over their thresholds; or if there are none, the worst that can be found.
 */
int stalls_find(struct reader *reader, struct evidence *evidence, struct found_stalls *ret,
		struct error *err);
