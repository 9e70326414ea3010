/*
 * Shares the ring of waiting threads' stacks out, so that neither a crowd of idle threads nor the
 * next stall can push a culprit's stack out before its snapshot. Stalls that overlap are one
 * incident.
 */
#pragma once

#include "kinds.h"
#include "worker_ring.h"

/* All zeros is a new one. */
struct stack_budget {
	struct incident {
		uint64_t since_ns, until_ns; /* the second is its latest look */
		uint64_t first_page;	     /* the ring's sequence at its start */
	} now, before;
	/* The pages that it has filled with sleeping threads, by whether they slept before it. */
	uint64_t sleepers_pages[2];
};

/* Call it at each look, with the stall that is under way or NULL. */
void stack_budget_note(struct stack_budget *budget, const struct worker_ring *ring,
		       const struct stall *stall, uint64_t now_ns);
/* Whether there is room for a thread that has slept since then. */
bool stack_budget_allows(const struct stack_budget *budget, const struct worker_ring *ring,
			 uint64_t since_ns);
void stack_budget_spend(struct stack_budget *budget, uint64_t since_ns, uint64_t pages);
