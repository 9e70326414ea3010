#include "client.h"
#include "saver.h"

struct settings {
	const char *runtime_dir, *reason;
};

static int run(char **argv)
{
	struct settings settings = {0};
	struct arguments arguments = parse_arguments(&snapshot_command, argv, &settings);
	AUTO_VALUE(bytes_clear) struct bytes reply = {0};
	if (!ask_recorder(settings.runtime_dir, "snapshot", settings.reason, &reply))
		return EXIT_FAILURE;
	if (pairs_text(&reply, "warning"))
		say("warning: %s", pairs_text(&reply, "warning"));
	if (arguments.json)
		json_saved(&reply);
	else
		print_path(or_unknown(pairs_text(&reply, "path")));
	return EXIT_SUCCESS;
}

static const struct option options[] = {
	{RUNTIME_DIR_OPTION},
	{"reason", .value = "TEXT", .type = &text_type, SETTING(reason), .most = REASON_MAX_BYTES,
	 .help = "Why; `list` and `info` show it"},
	{0},
};

const struct command snapshot_command = {
	.name = "snapshot",
	.summary = "Save the recorder's history now, and print the file's path",
	.details =
		"Returns when the file is complete and on disk. Recording goes on meanwhile, and\n"
		"the history stays in memory for the next snapshot.",
	.example = "sudo lookback snapshot --reason 'checkout was slow'",
	.options = options,
	.run = run,
};
