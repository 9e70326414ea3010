#include "recorder_arguments.h"
#include "service_manager.h"

#include <signal.h>

static void on_signal(void *context, const struct signalfd_siginfo *signal)
{
	struct recorder_process *process = context;
	int number = (int)signal->ssi_signo;
	if (number == SIGINT || number == SIGTERM || number == SIGQUIT)
		recorder_process_interrupt(process, number);
	/* A reload prints its own result, so the error is not needed here. */
	else if (number == SIGHUP && process->recorder)
		recorder_reload(process->recorder, &(struct error){""});
}

static void announce(const struct recorder_process *process)
{
	const char *dir = recorder_snapshot_dir(process->recorder);
	if (!process->json) {
		say("recording as pid %d; snapshots go to %s", getpid(), dir);
		return;
	}
	struct json json = json_result();
	json_string(&json, "type", "ready");
	json_number(&json, "pid", (uint64_t)getpid());
	json_string(&json, "dir", dir);
	json_string(&json, "runtime_dir", recorder_runtime_dir(process->recorder));
	json_close(&json, "}");
	output_flush(&results);
}

static int run(char **argv)
{
	AUTO_VALUE(recorder_process_clear) struct recorder_process process;
	parse_recorder_arguments(&process, &daemon_command, argv);
	AUTO_VALUE(service_manager_close) struct service_manager manager = service_manager_find();
	process.on_signal = on_signal;
	process.context = &process;
	recorder_process_block_signals(&process);
	struct error err;
	int r = recorder_process_start(&process, &err);
	if (r == -EACCES && geteuid() != 0)
		error_set(&err, "%s, or run it with sudo", err.message);
	if (r < 0)
		return report(&err);
	announce(&process);
	service_manager_ready(&manager, process.loop);
	while (process.recorder) {
		recorder_process_step(&process, UINT64_MAX);
		if (!process.recorder || recorder_is_stopping(process.recorder))
			service_manager_stopping(&manager);
	}
	return process.unsaved ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command daemon_command = {
	.name = "daemon",
	.summary = "Record the machine, in the foreground, until stopped",
	.details =
		"SIGUSR2 and `lookback snapshot` save a snapshot. Ctrl-C, SIGTERM and\n"
		"`lookback stop` save a last one and end the daemon. Scheduling is recorded for\n"
		"the whole machine, and so are stacks, unless --pid or --cgroup narrows them.\n"
		"If the daemon is killed, its rings go on recording, and the next one adopts them.\n"
		"SIGHUP and `lookback reload` read the configuration again, and keep the history.",
	.example = "sudo lookback daemon --memory 64M --keep 20",
	.options = recorder_options,
	.run = run,
};
