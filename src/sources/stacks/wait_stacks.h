/*
 * Copies the stacks of threads whose wait has proved long. Reading a process's memory can block,
 * so only workers do it.
 */
#pragma once

#include "latency_programs.h"
#include "live_process.h"
#include "stack_budget.h"
#include "state_record.h"
#include "worker_ring.h"

/* Set `latency` and `ring`, and zero the rest. */
struct stack_taker {
	const struct latency *latency;
	struct worker_ring *ring;
	struct ring_writer writer;
	struct taken *taken; /* by slot */
	struct stack_budget budget;
	struct live_processes processes;
};

struct stack_request {
	uint64_t least_wait_ns;
	size_t most;
	/* How many more threads to look at, for any that wait for a lock or a device. */
	size_t most_searched;
	/* Its thread, its process, and the waits that began with it come first. May be NULL. */
	const struct stall *stall;
};

/* Passes over the waits that it has taken before. */
void take_wait_stacks(struct stack_taker *taker, const struct stack_request *wanted);
void stack_taker_clear(struct stack_taker *taker);
