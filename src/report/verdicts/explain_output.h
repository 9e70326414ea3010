/* Writes what `explain` has found. */
#pragma once

#include "reports.h"
#include "verdict.h"

/* Only the `most` longest stalls, and the triggers', are shown with their evidence. */
void show_findings_text(const struct findings *findings, const struct reader *reader, size_t most);
void show_moments_text(const struct last_moments *moments, const struct summary *summary);
/* The same for stalls of many snapshots, each of which says when it was. */
void show_recent_text(const struct findings *findings, size_t most);
void show_findings_json(const struct findings *findings, const struct last_moments *moments,
			const struct reader *reader, const struct damage *damage, const char *path);
