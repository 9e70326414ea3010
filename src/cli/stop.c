#include "client.h"
#include "reports.h"

static int run(char **argv)
{
	const char *runtime_dir = NULL;
	struct arguments arguments = parse_arguments(&stop_command, argv, &runtime_dir);
	AUTO_VALUE(bytes_clear) struct bytes reply = {0};
	if (!ask_recorder(runtime_dir, "stop", NULL, &reply))
		return EXIT_FAILURE;
	const char *path = pairs_text(&reply, "path");
	if (arguments.json) {
		struct json json = {&results};
		json_open(&json, NULL, "{");
		json_number(&json, "pid", pairs_number(&reply, "pid"));
		json_string(&json, "path", path);
		json_close(&json, "}");
	} else if (path) {
		print_path(path);
	}
	return EXIT_SUCCESS;
}

static const struct option options[] = {RUNTIME_DIR_OPTION, {0}};

const struct command stop_command = {
	.name = "stop",
	.summary = "Stop the recorder, and print the path of its last snapshot",
	.details =
		"Returns when that snapshot and its hook are done, and the recorder has cleaned\n"
		"up. The command of a `lookback run` goes on running, unrecorded.",
	.example = "sudo lookback stop",
	.options = options,
	.run = run,
};
