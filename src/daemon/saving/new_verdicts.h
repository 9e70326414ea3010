/* Passes on what reviews have found: to the log, to --stall-hook, and to the metrics. */
#pragma once

#include "job_queue.h"
#include "name_table.h"
#include "recorder_parts.h"

struct new_verdicts {
	const struct recorder_parts *parts;
	const char *dir;
	struct job_queue hooks;
	uint64_t hooks_failed;
	struct name_table labels;
	VEC(struct stall_total {
		uint32_t service, container, cause; /* among the labels */
		uint64_t count, ns;
	}) totals;
	struct idmap total_by_labels;
};

/* Borrows both, and must not be moved afterwards. */
void new_verdicts_init(struct new_verdicts *verdicts, const struct recorder_parts *parts,
		       const char *dir);
void new_verdicts_clear(struct new_verdicts *verdicts);
/* Takes over a file in memory that holds a list of rows. */
void new_verdicts_take(struct new_verdicts *verdicts, int rows_fd);
/* Appends "stalls.service", "stalls.container", "stalls.cause", "stalls.count" and "stalls.ns" for
 * each total. */
void new_verdicts_describe(const struct new_verdicts *verdicts, struct bytes *pairs);
