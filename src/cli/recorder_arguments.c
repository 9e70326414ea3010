#include "recorder_arguments.h"

#include "settings_check.h"

static _Noreturn void check_and_exit(const struct command *command,
				     struct recorder_process *process)
{
	const struct recorder_config *config = &process->settings.config;
	struct error err;
	if (settings_check(&process->settings, &err) < 0) {
		report(&err);
		exit(usage_status(command));
	}
	if (process->json)
		json_result_text("config", config->path);
	else if (config->path)
		output_line(&results, "%s is valid", config->path);
	else
		output_line(&results, "the options are valid, and there is no configuration file");
	exit(finish(EXIT_SUCCESS));
}

struct arguments parse_recorder_arguments(struct recorder_process *process,
					  const struct command *command, char **argv)
{
	*process = (struct recorder_process){.signal_fd = -1};
	struct arguments arguments = collect_arguments(command, argv, &process->given);
	struct error err;
	if (recorder_settings_make(&process->settings, &process->given, !command->wraps_command,
				   &err) < 0)
		usage_error(command, "%s", err.message);
	if (process->settings.user && !command->wraps_command)
		usage_error(
			command,
			"--user is for the command of `lookback run`; the recorder itself needs root");
	process->json = arguments.json;
	settings_warn(&process->settings.config);
	if (process->settings.only_checks)
		check_and_exit(command, process);
	return arguments;
}
