/*
 * The worker that writes the segments: the drainer's batches, and programs' events. A slow or full
 * disk holds up this worker alone. It ends when the queue does.
 */
#pragma once

#include "capture.h"
#include "programs.h"
#include "store.h"

/* They are in shared memory, so they outlive the worker. */
struct stream_figures {
	uint64_t segments, bytes;
	uint64_t events, lost;
	uint64_t lost_at_end; /* of the lost ones; no segment came after them to mark them */
};

struct streamer_setup {
	const char *dir;
	const struct rotation *rotation;
	struct capture_view *view;
	struct programs_view programs;
	int queue_fd;
	struct stream_figures *figures;
};

/* On `fd` it receives a `struct greeting` for each new ring, and sends warnings as text. */
int streamer_run(void *streamer_setup, int fd);
