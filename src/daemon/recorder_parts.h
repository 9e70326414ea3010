/* The parts of a recorder that its other parts use. Each borrows this struct for its whole life. */
#pragma once

#include "capture.h"
#include "runtime_dir.h"

struct stall_row;
struct stream_figures;

/* How the recorder tells its owner what happens. */
struct recorder_listener {
	/* `result` has path, reason, trigger, bytes, events, and perhaps slab_objects_before. */
	void (*on_saved)(void *context, const struct bytes *result);
	/* Gets each new verdict once, and again at its end if the stall had not ended. */
	void (*on_verdict)(void *context, const struct stall_row *row);
	/* Gets the totals when the last segment is written. */
	void (*on_streamed)(void *context, const char *dir, const struct stream_figures *figures);
	/*
	 * Updates the recorder's config with the options that may change while it runs, or fails
	 * and changes nothing. Lists the changed options that must wait for the next start.
	 */
	int (*reload)(void *context, struct error *restart_keys, struct error *err);
	void *context;
};

/* A member is NULL until recorder_start() has got to it. */
struct recorder_parts {
	struct loop *loop;
	const struct recorder_config *config; /* a reload changes it in place */
	struct recorder_listener listener;
	struct runtime_dir runtime;
	struct saver *saver;
	struct programs *programs;
	struct capture *capture; /* NULL again once the last snapshot is written */
	struct triggers *triggers;
};
