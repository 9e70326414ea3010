#include "client.h"
#include "config_file.h"
#include "persistence.h"
#include "tracing.h"

struct settings {
	const char *runtime_dir;
	bool leave;
};

/* Removes what a killed recorder has left. Returns whether there was anything. */
static bool clean_up(const char *runtime_dir)
{
	AUTO_FREE char *configured = config_daemon_value("runtime-dir");
	const char *path = runtime_dir_chosen(runtime_dir) ?: configured ?: RUNTIME_DIR_DEFAULT;
	AUTO_VALUE(runtime_dir_release) struct runtime_dir dir = {0};
	bool was_used = runtime_dir_was_used(path);
	if (was_used && runtime_dir_claim(path, &dir, NULL) < 0)
		return false;
	dir.is_left = false;
	bool had_rings = persistence_clear_abandoned(path);
	return tracing_sweep() || had_rings || was_used;
}

static int run(char **argv)
{
	struct settings settings = {0};
	struct arguments arguments = parse_arguments(&stop_command, argv, &settings);
	const char *runtime_dir = settings.runtime_dir;
	AUTO_VALUE(bytes_clear) struct bytes request = {0};
	AUTO_VALUE(bytes_clear) struct bytes reply = {0};
	pairs_add(&request, "command", "stop");
	if (settings.leave)
		pairs_add(&request, "leave", "1");
	struct error err;
	bool had_runs = !settings.leave && !runtime_dir_chosen(runtime_dir) && runtime_dirs_sweep();
	int r = call_recorder(runtime_dir, &request, &reply, NULL, &err);
	if (r < 0 && (r != -ENOENT || settings.leave || !(clean_up(runtime_dir) || had_runs)))
		return report(&err);
	if (r < 0)
		say("no recorder was running; removed what a killed one had left");

	const char *path = pairs_text(&reply, "path");
	if (arguments.json) {
		struct json json = json_result();
		json_number_if(&json, "pid", r == 0, pairs_number(&reply, "pid"));
		json_string(&json, "path", path);
		json_close(&json, "}");
	} else if (path) {
		print_path(path);
	}
	return EXIT_SUCCESS;
}

static const struct option options[] = {
	{RUNTIME_DIR_OPTION},
	{"leave", .type = &flag_type, SETTING(leave),
	 .help = "Leave the rings recording, for the next daemon to\nadopt, as during an upgrade"},
	{0},
};

const struct command stop_command = {
	.name = "stop",
	.summary = "Stop the recorder, and print the path of its last snapshot",
	.details =
		"Returns when that snapshot and its hook are done, and the recorder has cleaned\n"
		"up. The command of a `lookback run` goes on running, unrecorded. With no recorder\n"
		"running, it removes what a killed one has left.",
	.example = "sudo lookback stop",
	.options = options,
	.run = run,
};
