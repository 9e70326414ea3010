/* Describes what already runs, from /proc. */
#pragma once

#include "scope.h"
#include "state_record.h"

/* Appends a record for every task to a record string. */
void seed_tasks(struct bytes *records);

/*
 * Sends the mappings of the processes in the scope to `fd`, as record strings. It reads their
 * files and takes their memory locks, so it belongs in a worker.
 */
int seed_mappings(const struct scope *scope, uint64_t secret, int fd);
