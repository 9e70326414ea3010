/* What a recorder is to do, once its options and its configuration file have been read. */
#pragma once

#include "capture.h"
#include "rotation.h"

/* The name of a runtime folder that `run` makes for itself begins with this. */
#define PRIVATE_DIR_PREFIX "lookback-run."

struct hook {
	const char *command, *stall_command; /* for sh -c; NULL for none */
	uint64_t timeout_ns;
};

struct saver_config {
	const char *dir;
	struct rotation rotation;
	struct hook hook;
};

struct metrics_config {
	const char *path; /* NULL for none */
	uint64_t interval_ns;
};

struct recorder_config {
	struct capture_config capture;
	struct saver_config saver;
	struct metrics_config metrics;
	uint64_t after_ns;
	const char *runtime_dir; /* NULL for a private one */
	bool pins_rings;
	const char *persist_dir; /* may be NULL */
	uint64_t mirror_interval_ns;
	const char *path; /* of the configuration file; NULL if none has been read */
};

/* The value of --runtime-dir, or else that of the environment's variable, or else NULL. */
const char *runtime_dir_chosen(const char *option);
