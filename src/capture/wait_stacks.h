/*
 * Copies the stacks of threads whose wait has proved long. Reading a process's memory can block,
 * so only workers do it.
 */
#pragma once

#include "latency_programs.h"
#include "state_record.h"

/* Raw stacks, in memory that forked workers share. It has one writer at a time. */
struct wait_ring {
	uint64_t sequence, events;
	uint32_t page_count;
	__attribute__((aligned(PAGE_BYTES))) struct page pages[];
};

/* NULL when memory ran out. */
struct wait_ring *wait_ring_new(uint32_t page_count);
void wait_ring_free(struct wait_ring *ring);
DEFINE_AUTO(struct wait_ring *, wait_ring_free)
struct ring_view wait_ring_view(const struct wait_ring *ring);

/* Start with the first two members. */
struct stack_taker {
	const struct latency *latency;
	struct wait_ring *ring;
	struct taken *taken; /* by slot */
};

struct stack_wish {
	uint64_t least_wait_ns;
	size_t most;
	/* Beyond those, how many more threads to look at, for any that wait for a mutex or a
	 * device. */
	size_t most_searched;
	/* The thread, its process, and the waits that began with it come first. NULL in quiet
	 * times. */
	const struct stall *stall;
};

/* Passes over the waits that it has taken before. */
void take_wait_stacks(struct stack_taker *taker, const struct stack_wish *wish);
void stack_taker_clear(struct stack_taker *taker);
