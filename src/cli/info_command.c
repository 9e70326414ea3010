#include "command.h"
#include "info_output.h"

static int run(char **argv)
{
	struct arguments arguments = parse_arguments(&info_command, argv, NULL);
	const char *path = arguments.operands[0];
	AUTO(reader_free) struct reader *reader = open_snapshot(path);
	if (!reader)
		return EXIT_FAILURE;
	struct error err;
	return show_info(reader, path, arguments.json, &err) < 0 ? report(&err) : EXIT_SUCCESS;
}

const struct command info_command = {
	.name = "info",
	.summary = "Show what a snapshot holds, and what it lost",
	.operands = {.usage = "FILE|DIR", .least = 1, .most = 1},
	.details = "Reads the whole file, so it also finds any damage.",
	.example = "sudo lookback info \"$(sudo lookback snapshot)\"",
	.run = run,
};
