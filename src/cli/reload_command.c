#include "client.h"
#include "config_file.h"

#include <limits.h>
#include <stdio.h>

static bool has_recorder(const char *runtime_dir)
{
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "%s/" CONTROL_SOCKET_NAME, runtime_dir ?: "");
	return runtime_dir && access(path, F_OK) == 0;
}

static int run(char **argv)
{
	const char *runtime_dir = NULL;
	struct arguments arguments = parse_arguments(&reload_command, argv, &runtime_dir);
	/* `systemctl reload` means the daemon, whatever `lookback run` is going on beside it. */
	AUTO_FREE char *configured = config_daemon_value("runtime-dir");
	if (!runtime_dir_chosen(runtime_dir))
		runtime_dir = has_recorder(configured)		  ? configured
			      : has_recorder(RUNTIME_DIR_DEFAULT) ? RUNTIME_DIR_DEFAULT
								  : NULL;
	AUTO_VALUE(bytes_clear) struct bytes reply = {0};
	if (!ask_recorder(runtime_dir, "reload", NULL, &reply))
		return EXIT_FAILURE;
	struct cursor warnings = cursor_over(reply.data, reply.size);
	for (const char *warning; (warning = pairs_next(&warnings, "warning"));)
		say("warning: %s", warning);
	if (arguments.json) {
		json_config(&(struct json){.out = &results}, NULL, &reply);
		return EXIT_SUCCESS;
	}
	output_line(&results, "reloaded %s", or_unknown(pairs_text(&reply, "config.path")));
	output_flush(&results);
	if (pairs_text(&reply, "config.restart"))
		say("warning: " RESTART_TEXT, pairs_text(&reply, "config.restart"));
	return EXIT_SUCCESS;
}

static const struct option options[] = {{RUNTIME_DIR_OPTION}, {0}};

const struct command reload_command = {
	.name = "reload",
	.summary = "Have the recorder read its configuration again, and keep its history",
	.details =
		"As SIGHUP does, but it waits for the answer. If the file is refused, it says why,\n"
		"and the old settings stay. Thresholds, rotation, the hook and the metrics change\n"
		"at once; it names any setting that waits for the next start.",
	.example = "sudo lookback reload",
	.options = options,
	.run = run,
};
