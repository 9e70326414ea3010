/*
 * Puts a worker between a recorder and one of its outputs, so that a full pipe, a stopped terminal
 * or a hung disk costs messages, and never holds up the recording.
 */
#pragma once

#include "output.h"
#include "worker.h"

/* All zeros is one that has not started. */
struct relay {
	struct output *out;
	int real_fd;
	struct worker worker;
};

/* From now on, flushing `out` fails with -EAGAIN instead of waiting. */
int relay_start(struct relay *relay, struct output *out, struct error *err);
/* Waits a moment for the worker to write what is left. If it cannot, it goes on by itself. */
void relay_stop(struct relay *relay);
