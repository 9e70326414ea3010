/* Decides which stored files must go, so that the store fits its limits. It touches no file. */
#pragma once

#include "units.h"

#include <stdbool.h>
#include <stddef.h>

#define NO_LIMIT UINT64_MAX

struct rotation {
	uint64_t keep, keep_bytes, keep_age_ns;
};

/* A pool is the files of one holder. Its id is another user's uid, or one of these. */
#define OWN_POOL UINT32_MAX
#define SEGMENT_POOL (UINT32_MAX - 1)
#define RECOVERED_POOL (UINT32_MAX - 2)
/* Of boots that ended early, so that a reboot loop leaves the crash that began it. */
#define EARLY_POOL (UINT32_MAX - 3)

struct stored_file {
	char name[80];
	uint32_t pool;
	uint64_t number; /* higher is newer; segments are numbered apart */
	uint64_t bytes, age_ns;
	uint32_t repeats; /* how many files show its rarest cause; 0 if it shows none */
	bool is_notable;  /* it is the first or the worst of some cause */
	bool must_go;
};

/*
 * Reorders the files, and sets `must_go` in some. False when memory ran out.
 *
 * Files that are too old go. Beyond that, a snapshot goes only while the store is over a limit, and
 * it is from the pool that holds most, but for its newest quarter: first a repeat of the commonest
 * cause, then one without a cause, and last a notable one. A pool never loses one while it is
 * within its fair share, which is the limit divided by the number of pools. The newest snapshot
 * stays, and so does the newest of each pool that is not another user's.
 *
 * Snapshots and segments each have a right to half of the size, and may use what the others leave.
 * Segments also leave room for the one that is being written. They do not count towards `keep`.
 */
bool rotation_choose(const struct rotation *rotation, struct stored_file *files, size_t count);

/* The size at which the next segment begins. */
uint64_t segment_bytes(const struct rotation *rotation);
