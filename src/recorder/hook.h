/* Runs the user's command for one snapshot. It waits, so it belongs in a worker. */
#pragma once

#include "fail.h"

#include <stdint.h>

struct hook {
	const char *command; /* for sh -c; NULL for none */
	uint64_t timeout_ns;
};

/* Fails if the command does. At the time limit, its whole process group is killed. */
int hook_run(const struct hook *hook, const char *path, const char *reason, struct error *err);
