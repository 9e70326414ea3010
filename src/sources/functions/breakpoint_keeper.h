/*
 * The worker `lookback-probes`, which holds all the breakpoints in programs. They vanish with it,
 * and it ends with the recorder, however that dies.
 */
#pragma once

#include "source_setup.h"
#include "worker.h"

struct breakpoint_keeper {
	const struct source_setup *setup;
	const struct latency *latency; /* NULL unless functions are timed */
	int tracefs_fd;		       /* negative until it starts */
	struct worker worker;
};

/* The breakpoints are set when this returns. Stop it also after a failure. */
int breakpoint_keeper_start(struct breakpoint_keeper *keeper, struct error *err);
/* Waits until they are gone, but not for long. Accepts one that is not running. */
void breakpoint_keeper_stop(struct breakpoint_keeper *keeper);
