/* Makes one snapshot file from a view of the recording. It may block, so it runs in a worker. */
#pragma once

#include "capture.h"
#include "store.h"

struct saved {
	char path[PATH_MAX];
	uint64_t bytes, events;
};

/* Takes over `state_records`. Returns when the file is durable under its final name. */
int save_snapshot(struct capture_view *view, struct bytes *state_records, const char *dir,
		  struct saved *ret, struct error *err);
