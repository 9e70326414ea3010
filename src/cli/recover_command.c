#include "command.h"
#include "recorder_settings.h"
#include "recovery_output.h"

#include <signal.h>

struct settings {
	const char *dir;
	struct rotation rotation;
};

static int run(char **argv)
{
	struct settings settings = {.rotation.keep_age_ns = NO_LIMIT};
	struct arguments arguments = parse_arguments(&recover_command, argv, &settings);
	signal(SIGXFSZ, SIG_IGN);
	struct error err;
	int r = recover_and_show(arguments.operands[0], settings.dir, &settings.rotation,
				 arguments.json, &err);
	return r < 0 ? report(&err) : EXIT_SUCCESS;
}

static const struct option options[] = {
	{"dir", .value = "DIR", .type = &text_type, SETTING(dir), .initial = RUN_DIR_DEFAULT,
	 .help = "Where the snapshots go (./" RUN_DIR_DEFAULT ")"},
	{KEEP_OPTION, SETTING(rotation.keep), .initial = "unlimited",
	 .help = "Then rotate that folder as the daemon does"},
	{KEEP_SIZE_OPTION, SETTING(rotation.keep_bytes), .initial = "unlimited",
	 .help = "The same, by size, of which recovered\nsnapshots get a quarter"},
	{0},
};

const struct command recover_command = {
	.name = "recover",
	.summary = "Make snapshots from a ring folder, a core file or a memory dump",
	.operands = {.usage = "SOURCE", .least = 1, .most = 1},
	.details = "SOURCE is /proc/vmcore, a dump of makedumpfile, QEMU or libvirt, a raw memory\n"
		   "image, a core file, a program's ring, the runtime folder of a daemon that was\n"
		   "killed, or the folder of --persist. It is only read. Each recording in it\n"
		   "becomes one snapshot, whose path is printed, the newest last.",
	.example = "sudo lookback recover --dir /var/crash/lookback /proc/vmcore",
	.options = options,
	.run = run,
};
