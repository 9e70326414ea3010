/* Describes what already runs, from /proc. */
#pragma once

#include "code_mapping.h"
#include "scope.h"
#include "state.h"

/* Appends a record for every task to a record string. */
void seed_tasks(struct bytes *records);

/*
 * Sends the mappings of the processes in the scope to `fd`, as record strings. It reads their
 * files and takes their memory locks, so it belongs in a worker.
 */
int seed_mappings(const struct scope *scope, uint64_t secret, int fd);
/* A state that has only one process's mappings, as they are now. For workers too. */
int seed_state_of(uint32_t pid, uint32_t tid, struct state **ret);
/* The executable mapping at an address. Its path is cut to fit `path`. For workers too. */
bool seed_find_mapping(uint32_t tid, uint64_t address, struct code_mapping *ret, char *path,
		       size_t path_size);
