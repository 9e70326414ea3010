#include "command.h"
#include "list_output.h"
#include "recorder_settings.h"

static int run(char **argv)
{
	const char *dir = NULL;
	struct arguments arguments = parse_arguments(&list_command, argv, &dir);
	if (arguments.operand_count && (dir || !*arguments.operands[0]))
		usage_error(&list_command, "name one folder");
	if (arguments.operand_count)
		dir = arguments.operands[0];
	bool named = dir;
	AUTO_FREE char *configured = named ? NULL : config_daemon_value("dir");
	if (!named)
		dir = access(RUN_DIR_DEFAULT, F_OK) == 0 ? RUN_DIR_DEFAULT : configured ?: DAEMON_DIR_DEFAULT;
	struct error err;
	return show_list(dir, named, arguments.json, &err) < 0 ? report(&err) : EXIT_SUCCESS;
}

static const struct option options[] = {
	{"dir", .value = "DIR", .type = &text_type,
	 .help = "The folder (./" RUN_DIR_DEFAULT " if there is one,\nelse the daemon's)"},
	{0},
};

const struct command list_command = {
	.name = "list",
	.summary = "List stored snapshots, oldest first, with time, size and reason",
	.operands = {"[DIR]", .most = 1},
	.example = "sudo lookback list --dir /var/lib/lookback",
	.options = options,
	.run = run,
};
