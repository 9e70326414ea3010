/* Explains a run's folder: one snapshot at a time, and each stall once. */
#pragma once

#include "explain.h"

/* The findings of several snapshots of one run. All zeros is an empty one. */
struct folder_findings {
	struct findings merged;
	const char *container;	   /* see struct stall_choice */
	bool wants_breaches;	   /* alone. The first stall that is over its threshold sets this */
	VEC(struct unread) unread; /* of each snapshot that could not be read whole */
	struct idmap stall_by_key, crash_by_key;
};

/* Adds one snapshot's findings, in no order. */
int folder_findings_add(struct folder_findings *all, struct reader *reader, struct error *err);
int explain_folder(const struct reader *folder, struct folder_findings *all, struct error *err);
/* The breaches in a folder's newest snapshots, of whichever run, and the newest first. */
int explain_recent(const char *folder, struct folder_findings *all, struct error *err);
void folder_findings_clear(struct folder_findings *all);

/* The file that has most of the scheduler's history of an interval. */
const struct part *part_for_interval(const struct reader *folder, struct interval time);
