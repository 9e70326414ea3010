/* Has a worker save what earlier recorders have left: other boots' folders, pins, and mirrors. */
#pragma once

#include "persist_dir.h"
#include "persistent_buffer.h"
#include "recorder_parts.h"
#include "worker.h"

/* Fill in the first part. It does one job, and can then do another. */
struct startup_recovery {
	const struct recorder_parts *parts;
	const struct persist_dir *persist; /* all zeros without --persist */
	const struct persistent_buffer *buffer;
	uint64_t live_ring_id;
	void (*on_done)(void *context, bool is_all_saved);
	void *context;

	struct worker worker;
};

/* Saves and then removes the folders of earlier boots. A few that cannot be saved are kept. */
int startup_recovery_boots(struct startup_recovery *recovery, struct error *err);
/* Saves the pins and mirrors of this boot's earlier recorders. The caller removes them. */
int startup_recovery_leftovers(struct startup_recovery *recovery, struct error *err);
/* Waits a limited time for the worker, without reading its messages. False if it still runs. */
bool startup_recovery_await(const struct startup_recovery *recovery);
