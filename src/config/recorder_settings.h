/* The settings of `run` and `daemon`: the defaults, then the file, then the command line. */
#pragma once

#include "config_file.h"
#include "option.h"
#include "recorder_config.h"

#define RUN_DIR_DEFAULT "lookback.out"
#define DAEMON_DIR_DEFAULT "/var/lib/lookback"
#define RECORDER_OPTIONS_MAX 64

/* It points into itself, so it is never copied. */
struct recorder_settings {
	struct recorder_config config;
	/* Options from which parts of the config are worked out. */
	struct id_list pids;
	unsigned kinds_added, kinds_refused;
	enum boot_choice { BOOT_NO, BOOT_YES, BOOT_AUTO } boot;
	const char *user; /* of the command of `run` */
	bool all, only_checks;
	/* No reload changes these. */
	unsigned kinds_of_first_rules;
	bool began_with_triggers;
	bool is_given[RECORDER_OPTIONS_MAX]; /* by row */
	const given_options *given;
	struct config_file file;
};

extern const struct option recorder_options[];
/* NULL if none has that name. */
const struct option *recorder_option(const char *name);

/* Borrows the options. Fails with -EINVAL. Clear it also after a failure. */
int recorder_settings_make(struct recorder_settings *settings, const given_options *given,
			   bool is_daemon, struct error *err);
/* The same, as if the file ended after so many entries. */
int recorder_settings_make_part(struct recorder_settings *settings, const given_options *given,
				bool is_daemon, size_t entry_count, struct error *err);
void recorder_settings_clear(struct recorder_settings *settings);

/* Lists the keys that differ and that a running recorder cannot change. */
void recorder_settings_compare(const struct recorder_settings *running,
			       const struct recorder_settings *fresh, struct error *keys);
/* Takes over all the others, and borrows their text. */
void recorder_settings_update(struct recorder_settings *running,
			      const struct recorder_settings *fresh);
/* A hash of the settings that shape the BPF maps. Only a daemon with the same one adopts them. */
uint64_t recorder_settings_ring_hash(const struct recorder_settings *settings);
