#include "client.h"

static int run(char **argv)
{
	const char *runtime_dir = NULL;
	struct arguments arguments = parse_arguments(&status_command, argv, &runtime_dir);
	AUTO_VALUE(bytes_clear) struct bytes reply = {0};
	if (!ask_recorder(runtime_dir, "status", NULL, &reply))
		return EXIT_FAILURE;
	show_status(&reply, arguments.json);
	return EXIT_SUCCESS;
}

static const struct option options[] = {{RUNTIME_DIR_OPTION}, {0}};

const struct command status_command = {
	.name = "status",
	.summary = "Show how much history the recorder holds, what it lost, and what it costs",
	.example = "sudo lookback status",
	.options = options,
	.run = run,
};
