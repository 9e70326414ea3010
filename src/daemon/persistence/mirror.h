/* Has a worker bring the folder of --persist up to date, at an interval. */
#pragma once

#include "job_queue.h"
#include "persist_dir.h"
#include "recorder_parts.h"

/* All zeros is one that has not started. */
struct mirror {
	const struct recorder_parts *parts;
	const struct persist_dir *dir;
	int rings_fd; /* negative if the programs' rings need no mirror */
	struct job_queue jobs;
	struct capture_view view; /* filled in only while a worker is forked for it */
	const void *symbols;	  /* the kernel's, as of the last pass */
	uint64_t whole_ns;	  /* up to when it is durable; 0 before the first time */
	uint64_t failures;
	struct error last_error; /* empty once it works again */
};

int mirror_start(struct mirror *mirror, const struct recorder_parts *parts,
		 const struct persist_dir *dir, struct error *err);
void mirror_stop(struct mirror *mirror);
/* Begins a pass at once if the kernel's symbols have changed, since a new module may soon crash. */
void mirror_check(struct mirror *mirror);
