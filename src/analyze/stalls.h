/* Finds the stalls in a snapshot. A thread that idly waits for work is none. */
#pragma once

#include "evidence.h"
#include "reader.h"

#define STALLS_MAX 20
/* With no threshold to go by, this is a stall. */
#define STALL_LEAST_NS (10 * NS_PER_MS)
/* A kind for an interval that the user has chosen. */
#define STALL_INTERVAL LATENCY_KIND_END

struct found_stall {
	struct stall stall;
	bool is_trigger, is_breach;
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

static inline struct interval stall_time(const struct stall *stall)
{
	return (struct interval){stall->start_ns, stall->start_ns + stall->duration_ns};
}
