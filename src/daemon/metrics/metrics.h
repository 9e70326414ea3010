/* Keeps a file of Prometheus text up to date, through a worker. */
#pragma once

#include "recorder_parts.h"

struct metrics;

/* Makes the file's folder, and fails if the file cannot be written there. */
int metrics_prepare(const struct metrics_config *config, struct error *err);
/* Checks as much of that as it can without making anything. */
int metrics_check(const struct metrics_config *config, struct error *err);
/* NULL unless the config is likely to be a mistake. */
const char *metrics_warning(const struct metrics_config *config);
/* Appends the pairs of `lookback status`. */
typedef int (*status_callback)(void *context, struct bytes *pairs, struct error *err);

/* Starts, changes or ends *metrics to suit the config, and has the file written. */
int metrics_apply(const struct recorder_parts *parts, status_callback describe, void *context,
		  struct metrics **metrics, struct error *err);
/* Has the file say that the recorder has stopped, and then frees. Both accept NULL. */
void metrics_finish(struct metrics *metrics);
void metrics_free(struct metrics *metrics);
