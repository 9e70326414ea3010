/* The two jobs that poll what is going on right now. Each runs for good, in a worker of its own. */
#pragma once

#include "app_spans.h"
#include "wait_stacks.h"
#include "worker.h"

struct watch {
	const struct slow_rules *rules;
	const struct latency *latency; /* NULL if the kernel measures none */
	struct wait_ring *ring;
	int folder_fd;
	uint64_t quiet_ns; /* for how long a trigger can be held back by the one before */
	struct watched_rings programs;
};

/* What `watch_overdue` sends. Both jobs receive a `struct greeting` for each new ring. */
struct overdue {
	struct stall stall;
	uint32_t uid;
	bool has_inner_tid;
	char comm[COMM_BYTES];
	uint64_t due_ns; /* 0 the first time; then when that was */
};

/* Finds the spans and waits that do not end. It never reads a program's memory, so never hangs. */
int watch_overdue(struct watch *watch, int fd);
/* Copies the stacks of long waits: a few at a time, and many while a stall is under way. */
int watch_stacks(struct watch *watch, int fd);
