/* Runs the user's command for one snapshot. It waits, so it belongs in a worker. */
#pragma once

#include "recorder_config.h"

/* Fails if the command does. At the time limit, its whole process group is killed. */
int hook_run(const struct hook *hook, const char *path, const char *reason, struct error *err);
