/* Runs the user's commands for a snapshot, and for new stalls. */
#pragma once

#include "worker.h"

/* Members of the struct worker_job that runs one. It outlives us, so that the time limit holds even
 * if we are killed. */
#define HOOK_WORKER                                       \
	.name = "lookback-hook", .outlives_parent = true, \
	.capabilities = CAN_WRITE_FILES | CAN(KILL), .runs_programs = true

/* In a worker. Fails if the command does. At the time limit, its whole process group is killed.
 * `input_fd` may be negative. `subject` says in messages what it was run for. */
int hook_run(const char *command, uint64_t timeout_ns, int input_fd, const char *subject,
	     struct error *err);
