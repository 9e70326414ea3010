/* Tells whether a signal, a debugger or a frozen cgroup keeps another process from running. */
#pragma once

#include "fail.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct halted {
	struct error why;  /* the cause and the remedy */
	uint64_t switches; /* how often it has gone to sleep; it has run if this has grown */
};

/* False also if that cannot be found out. */
bool process_is_halted(pid_t pid, struct halted *ret);
