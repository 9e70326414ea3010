/* The jobs that poll what is going on right now. Each runs for good, in a worker of its own. */
#pragma once

#include "app_spans.h"
#include "wait_stacks.h"
#include "worker.h"

/*
 * What `watch_overdue` sends. If it gets one back, it reports when that stall has ended. The jobs
 * receive a `struct greeting` for each new ring.
 */
struct overdue {
	enum {
		STALL_IS_OVERDUE,
		STALL_HAS_ENDED,
		STALL_IS_OLDEST, /* of all that may yet breach a rule. It has only its start */
	} news;
	struct stall stall;
	uint32_t uid, table_index;
	bool has_inner_tid;
	char comm[COMM_BYTES];
	uint64_t due_ns; /* 0 the first time; then when that was */
};

struct watch {
	const struct slow_rules *rules;
	const struct latency *latency; /* NULL if the kernel measures none */
	struct worker_ring *ring;
	const struct live_unwinding *unwinding;
	int folder_fd;
	uint64_t quiet_ns; /* for how long a trigger can be held back by the one before */
	struct watched_rings programs;
	VEC(struct followed {
		struct overdue overdue;
		uint64_t seen_ns;
	}) followed;
};

/* Finds the spans and waits that do not end. It never reads a program's memory, so never hangs. */
int watch_overdue(struct watch *watch, int fd);
/* Copies the stacks of long waits: a few at a time, and many while a stall is under way. */
int watch_stacks(struct watch *watch, int fd);
/* Unwinds the copies that cannot wait for a snapshot. */
int watch_copies(struct watch *watch, int fd);
