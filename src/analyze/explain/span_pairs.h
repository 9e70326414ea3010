/* Pairs the beginnings and ends of spans. */
#pragma once

#include "event.h"
#include "idmap.h"

/* Start with the first three members. */
struct span_pairs {
	uint64_t least_ns; /* shorter ones are passed over */
	/* An asynchronous span is the thread's that ended it. */
	void (*found)(void *context, const struct stall *span);
	void *context;
	VEC(struct span_stack) stacks;
	struct idmap stack_by_key;
	/* Copies, by the events' `name_id`, since a folder's files come and go. */
	VEC(char *) names;
};

/* Takes a program's events in time order. False if memory ran out. */
bool span_pairs_add(struct span_pairs *pairs, const struct event *event);
/* Reports those that are still open, up to the end of their thread or of the history. */
void span_pairs_finish(struct span_pairs *pairs, const struct state *state, uint64_t end_ns);
void span_pairs_clear(struct span_pairs *pairs);
