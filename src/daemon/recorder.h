/* A running recorder: capture, snapshots and the control socket, driven by the caller's loop. */
#pragma once

#include "recorder_parts.h"

struct recorder;

/* Borrows the config. Recording has begun, and the socket answers, when this returns. */
int recorder_start(const struct recorder_config *config, const struct recorder_listener *listener,
		   struct loop *loop, struct recorder **ret, struct error *err);
/* Gives up on snapshots that are under way, and removes all that the recorder set up. */
void recorder_free(struct recorder *recorder);
DEFINE_AUTO(struct recorder *, recorder_free)

/* Has the listener reload the config, and applies the changes. No history is lost. */
int recorder_reload(struct recorder *recorder, struct error *err);

const char *recorder_runtime_dir(const struct recorder *recorder);
const char *recorder_snapshot_dir(const struct recorder *recorder);

void recorder_save(struct recorder *recorder, const char *trigger, const char *reason);
/* Takes the last snapshot. Does nothing if the recorder is stopping already. */
void recorder_stop(struct recorder *recorder, const char *trigger, const char *reason);

bool recorder_is_stopping(const struct recorder *recorder);

enum recorder_phase {
	RECORDER_RUNNING,
	RECORDER_STOPPING,
	RECORDER_STOPPED,
	RECORDER_STOPPED_UNSAVED, /* its last snapshot failed */
};

/* Call after each step of the loop. Once stopped, the recorder only needs freeing. */
enum recorder_phase recorder_advance(struct recorder *recorder);
