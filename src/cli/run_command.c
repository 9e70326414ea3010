#include "clocks.h"
#include "command_user.h"
#include "descriptors.h"
#include "packets.h"
#include "recorder_arguments.h"
#include "run_verdicts.h"
#include "runtime_dir.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* The same exit statuses as env(1) uses. */
#define EXIT_OWN_FAILURE 125
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127
#define EXIT_SIGNAL_BASE 128

/* If the command still runs this long after Ctrl-C, a snapshot is saved without waiting. */
#define GRACE_NS NS_PER_S

struct run {
	struct recorder_process process;
	pid_t child; /* 0 once it has been reaped */
	int status;
	int interrupt; /* the signal that asked the command to end, until a snapshot has said so */
	uint64_t grace_end_ns;
	struct verdict_files files;
};

/* Runs the command once the parent has sent the runtime folder. Sends back errno if it cannot. */
static _Noreturn void become_command(char **argv, const struct command_user *user, int fd)
{
	char runtime_dir[PATH_MAX];
	if (packet_receive(fd, runtime_dir, sizeof(runtime_dir), 0) <= 0)
		_exit(EXIT_OWN_FAILURE);
	if (setenv(RUNTIME_DIR_VARIABLE, runtime_dir, 1) == 0 &&
	    (!user || command_user_become(user) == 0))
		execvp(argv[0], argv);
	int error = errno;
	send(fd, &error, sizeof(error), MSG_NOSIGNAL);
	_exit(error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

/* Call before the recorder starts, so that the command inherits none of its limits or masks. */
static int fork_command(struct run *run, char **argv, struct error *err)
{
	const char *user_name = run->process.settings.user;
	struct command_user user;
	int r = user_name ? command_user_find(user_name, &user, err) : 0;
	if (r < 0)
		return r;
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return fail_errno(err, "cannot start %s", argv[0]);
	AUTO_CLOSE int ours = ends[0];
	AUTO_CLOSE int theirs = ends[1];
	pid_t pid = fork();
	if (pid < 0)
		return fail_errno(err, "cannot start %s", argv[0]);
	if (pid == 0) {
		close_fd(&ours);
		become_command(argv, user_name ? &user : NULL, theirs);
	}
	run->child = pid;
	return take_fd(&ours);
}

/* Returns the errno of a failed exec, or 0. */
static int release_command(int fd, const char *runtime_dir)
{
	int error = 0;
	if (send(fd, runtime_dir, strlen(runtime_dir) + 1, MSG_NOSIGNAL) > 0)
		packet_receive(fd, &error, sizeof(error), 0);
	return error;
}

static void reap(struct run *run, int flags)
{
	int status;
	if (!run->child || TEMP_FAILURE_RETRY(waitpid(run->child, &status, flags)) != run->child)
		return;
	run->child = 0;
	run->status =
		WIFSIGNALED(status) ? EXIT_SIGNAL_BASE + WTERMSIG(status) : WEXITSTATUS(status);
	struct recorder *recorder = run->process.recorder;
	if (!recorder)
		return;
	struct error reason;
	if (WIFSIGNALED(status))
		error_set(&reason, "command died of %s", signal_name(WTERMSIG(status)).text);
	else
		error_set(&reason, "command exited with status %d", run->status);
	if (run->interrupt && (!run->status || run->status == EXIT_SIGNAL_BASE + run->interrupt))
		error_set(&reason, "%s", signal_name(run->interrupt).text);
	else if (run->interrupt)
		error_set(&reason, "%s after %s", reason.message, signal_name(run->interrupt).text);
	recorder_stop(recorder, run->interrupt ? "signal" : "exit", reason.message);
}

static void on_signal(void *context, const struct signalfd_siginfo *signal)
{
	struct run *run = context;
	int number = (int)signal->ssi_signo;
	bool interrupts = number == SIGINT || number == SIGTERM;
	if (number == SIGCHLD) {
		reap(run, WNOHANG);
		return;
	}
	if (!run->child) {
		if (interrupts)
			recorder_process_interrupt(&run->process, number);
		return;
	}
	/* The terminal signals our whole process group, so the command has this one already. */
	bool from_keyboard = signal->ssi_code == SI_KERNEL &&
			     (number == SIGINT || number == SIGQUIT || number == SIGWINCH);
	if (!from_keyboard || getpgid(run->child) != getpgrp())
		kill(run->child, number);
	if (interrupts && !run->interrupt) {
		run->interrupt = number;
		run->grace_end_ns = monotonic_ns() + GRACE_NS;
	}
}

static void on_saved(void *context, const char *path, const char *trigger)
{
	verdict_files_add(&((struct run *)context)->files, path, trigger);
}

static void await_end(struct run *run)
{
	struct recorder_process *process = &run->process;
	while (run->child || process->recorder) {
		recorder_process_step(process, run->interrupt ? run->grace_end_ns : UINT64_MAX);
		if (run->interrupt && monotonic_ns() >= run->grace_end_ns) {
			if (process->recorder)
				recorder_save(process->recorder, "signal",
					      signal_name(run->interrupt).text);
			run->interrupt = 0;
		}
	}
}

static int record(struct run *run, char **argv)
{
	struct recorder_process *process = &run->process;
	struct error err;
	AUTO_CLOSE int fd = fork_command(run, argv, &err);
	if (fd < 0) {
		report(&err);
		return EXIT_OWN_FAILURE;
	}
	process->forwards_signals = true;
	recorder_process_block_signals(process);
	struct scope_request *scope = &process->settings.config.capture.scope;
	if (!process->settings.all && !scope->pid_count && !scope_can_be_joined(scope))
		scope->pids[scope->pid_count++] = (uint32_t)run->child;
	int r = descriptors_prepare(&err);
	if (r == 0)
		r = recorder_process_start(process, &err);
	int error = r < 0 ? 0 : release_command(fd, recorder_runtime_dir(process->recorder));
	close_fd(&fd);
	if (r == 0 && !error) {
		await_end(run);
		return !run->status && process->unsaved ? EXIT_OWN_FAILURE : run->status;
	}
	if (error)
		error_set(&err, "cannot run %s: %s", argv[0], strerror(error));
	report(&err);
	recorder_free(TAKE(process->recorder));
	reap(run, 0);
	return run->status;
}

static int run(char **argv)
{
	struct run run = {0};
	struct arguments arguments = parse_recorder_arguments(&run.process, &run_command, argv);
	run.process.on_signal = on_signal;
	run.process.on_saved = on_saved;
	run.process.context = &run;
	int status = record(&run, arguments.operands);
	verdict_files_say(&run.files);
	verdict_files_clear(&run.files);
	recorder_process_clear(&run.process);
	return status;
}

const struct command run_command = {
	.name = "run",
	.summary = "Record around one command, and take a last snapshot when it ends",
	.operands = {.usage = "-- COMMAND...", .least = 1, .most = SIZE_MAX},
	.details =
		"SIGUSR2 and `lookback snapshot` save a snapshot meanwhile; other signals go on\n"
		"to the command. Scheduling is recorded for the whole machine, and stacks for\n"
		"the command and its descendants. The exit status is the command's, 128+N if\n"
		"signal N ended it, 125 if lookback failed, and 126 or 127 if it cannot be run.",
	.example = "sudo lookback run --slow span:request=50ms -- ./server",
	.options = recorder_options,
	.wraps_command = true,
	.run = run,
};
