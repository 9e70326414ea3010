/* Turns one argument of a probe, in the language of uprobe_events, into steps for our program. */
#pragma once

#include "probe_set.h"
#include "user_probes_shared.h"

struct fetch_plan {
	struct fetch fetch;
	uint8_t bits, first_bit; /* of a bit field; else both 0 */
	bool is_comm;		 /* the thread's name, for which nothing is fetched */
};

/* `offset` is the probe's in its file. False for what only ftrace can fetch, such as arrays. */
bool fetch_plan_make(const struct fetched *argument, uint64_t offset, struct fetch_plan *ret);
/* From the word that was fetched to the argument's value. */
uint64_t fetch_plan_value(const struct fetch_plan *plan, uint64_t word);
