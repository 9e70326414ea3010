/* In a worker: explains the new stalls of a snapshot that has just been made, and journals them. */
#pragma once

#include "review_plan.h"
#include "save.h"

struct review {
	const struct review_plan *plan;
	struct contents *contents;
	const char *dir;
	int trial_fd;	     /* of a trial; negative for a snapshot that is stored already */
	struct saved *saved; /* it is filled in if the trial is stored after all */
	int rows_fd;	     /* gets the rows of the stalls that were new */
};

/* Appends pairs to the job's result: warnings, long polls, and for a trial that is stored what
 * replaces those of the request. */
void review_run(const struct review *review, struct bytes *result);
