/* Picks the state records of a few tasks, which load far faster than those of a busy machine. */
#pragma once

#include "idmap.h"
#include "state_record.h"

/* All zeros is an empty one. */
struct task_set {
	struct idmap pids, tids;
};

void task_set_clear(struct task_set *tasks);

/*
 * Appends the records that say which process each of these threads is in, and where those and the
 * given processes have code mapped. It adds to `pids` the processes that this draws on.
 */
void state_records_of_code(const struct bytes *records, struct task_set *tasks,
			   struct bytes *subset);
