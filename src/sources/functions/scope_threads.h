/*
 * Keeps the breakpoints set in the scope's processes, and in no others. A new task inherits them at
 * once. It soon gets events of its own as well, so that it does not depend on its ancestors'.
 */
#pragma once

#include "breakpoints.h"
#include "scope.h"
#include "side_band.h"

/* Set `scope` and `breakpoints`, and zero the rest. */
struct scope_threads {
	const struct scope *scope;
	struct breakpoints *breakpoints;

	VEC(struct covered_thread) threads;
	struct idmap thread_by_tid;
	VEC(struct side_band) bands;
	int reports_fd; /* readable when a task has started, or has run another program */
	uint64_t due_ns;
	bool needs_renewal;
};

int scope_threads_start(struct scope_threads *all, struct error *err);
/* Call when `reports_fd` is readable or at `due_ns`; with `at_once` when there are new breakpoints.
 * It goes on after a failure. */
int scope_threads_update(struct scope_threads *all, bool at_once, struct error *err);
void scope_threads_clear(struct scope_threads *all);
