/* Makes one snapshot file from a view of the recording. It may block, so it runs in a worker. */
#pragma once

#include "capture.h"
#include "programs.h"
#include "store.h"

struct saved {
	char path[PATH_MAX];
	uint64_t bytes, events;
};

struct save_order {
	struct capture_view view;
	struct bytes state_records;
	struct programs_view programs;
	struct naming naming;
};

/* Takes over the state records. Returns when the file is durable under its final name. */
int save_snapshot(struct save_order *order, const char *dir, struct saved *ret, struct error *err);
