/* What `lookback run` prints at its end: a verdict on each stall and crash in its snapshots. */
#pragma once

#include <stddef.h>

#define VERDICT_FILES_MAX 16

/* The first triggered snapshots, and the latest of any kind. All zeros is an empty one. */
struct verdict_files {
	char *paths[VERDICT_FILES_MAX + 1];
	size_t triggered;
};

void verdict_files_add(struct verdict_files *files, const char *path, const char *trigger);
/* On standard error, since standard output is the command's. */
void verdict_files_say(const struct verdict_files *files);
void verdict_files_clear(struct verdict_files *files);
