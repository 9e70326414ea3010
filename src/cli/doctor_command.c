#include "command.h"
#include "machine_checks.h"
#include "recorder_settings.h"

struct settings {
	const char *dir, *persist_dir;
};

static int run(char **argv)
{
	struct settings settings = {.dir = geteuid() == 0 ? DAEMON_DIR_DEFAULT : RUN_DIR_DEFAULT};
	struct arguments arguments = parse_arguments(&doctor_command, argv, &settings);
	return check_machine(settings.dir, settings.persist_dir, arguments.json) ? EXIT_SUCCESS
										 : EXIT_FAILURE;
}

static const struct option options[] = {
	{"dir", .value = "DIR", .type = &text_type, .help = "The snapshot folder to check"},
	{"persist", .value = "DIR", .type = &text_type, SETTING(persist_dir),
	 .help = "Say what would survive a reboot in this folder"},
	{0},
};

const struct command doctor_command = {
	.name = "doctor",
	.summary = "Show what works on this machine, what does not, and the remedy",
	.details = "Records for a moment to find out, and saves nothing. Exits with 1 if a check\n"
		   "has failed.",
	.example = "sudo lookback doctor",
	.options = options,
	.run = run,
};
