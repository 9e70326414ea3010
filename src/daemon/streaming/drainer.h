/*
 * The worker that alone reads ftrace's buffers. It moves their events into our rings, sends what is
 * streamed on to the streamer, and reports the events that trigger. It never touches a disk.
 */
#pragma once

#include "recorder_parts.h"

struct drainer_setup {
	const struct recorder_parts *parts;
	int queue_fd;		     /* negative if no kernel event is streamed */
	struct ring_cursor *cursors; /* of the BPF rings, by CPU and stream; in shared memory */
};

/* What the recorder may send. If it dies instead, the drainer finishes and cleans up after it. */
enum drainer_command { DRAINER_FINISH = 1, DRAINER_PAUSE, DRAINER_FLUSH };

/* What the drainer sends. */
struct fired_event {
	uint64_t count, time_ns;
	uint32_t id, tid; /* of the first */
};

int drainer_run(const struct drainer_setup *setup, int fd);
