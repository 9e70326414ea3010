/* The build-ids in a recording: one of ours, or a perf.data. */
#pragma once

#include "build.h"
#include "fail.h"
#include "name_table.h"

/* Adds each as text. -ENOEXEC if the path is neither. */
int seen_builds_read(const char *path, struct name_table *ids, struct error *err);
