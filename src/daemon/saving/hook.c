#include "hook.h"

#include "clocks.h"
#include "fileio.h"

#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

/* Its output goes to our standard error, because standard output is for results. */
static int spawn_shell(const char *command, int input_fd, pid_t *ret)
{
	posix_spawn_file_actions_t files;
	posix_spawnattr_t attributes;
	sigset_t none, all;
	sigemptyset(&none);
	sigfillset(&all);
	posix_spawn_file_actions_init(&files);
	if (input_fd < 0)
		posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	else
		posix_spawn_file_actions_adddup2(&files, input_fd, STDIN_FILENO);
	posix_spawn_file_actions_adddup2(&files, STDERR_FILENO, STDOUT_FILENO);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK |
						      POSIX_SPAWN_SETSIGDEF);
	char *arguments[] = {"sh", "-c", (char *)command, NULL};
	int r = posix_spawn(ret, "/bin/sh", &files, &attributes, arguments, environ);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&files);
	return -r;
}

/* Waits for the shell and all that it left in its group. Their orphans become our children. */
static bool ends_in_time(pid_t shell, uint64_t timeout_ns, int *status)
{
	uint64_t deadline_ns = monotonic_ns() + timeout_ns;
	sigset_t children;
	sigemptyset(&children);
	sigaddset(&children, SIGCHLD);
	sigprocmask(SIG_BLOCK, &children, NULL);
	for (;;) {
		int reaped_status;
		pid_t reaped = waitpid(-shell, &reaped_status, WNOHANG);
		if (reaped == shell)
			*status = reaped_status;
		if (reaped < 0)
			return true;
		if (!reaped && !ms_until(deadline_ns))
			return false;
		/* The wait is short, since a child that leaves the group sends no signal. */
		if (!reaped)
			sigtimedwait(&children, NULL, &(struct timespec){0, 50 * NS_PER_MS});
	}
}

int hook_run(const char *command, uint64_t timeout_ns, int input_fd, const char *subject,
	     struct error *err)
{
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	pid_t pid;
	int r = spawn_shell(command, input_fd, &pid);
	if (r < 0)
		return fail_code(err, r, "cannot run the hook with /bin/sh");
	int status = 0;
	if (!ends_in_time(pid, timeout_ns, &status)) {
		kill(-pid, SIGKILL);
		/* This wait is limited too, since the hook may be stuck in the kernel. */
		ends_in_time(pid, NS_PER_S, &status);
		return fail(err, -ETIMEDOUT,
			    "the hook for %s was killed after %s; see --hook-timeout", subject,
			    duration_text(timeout_ns).text);
	}
	if (WIFSIGNALED(status))
		return fail(err, -EIO, "the hook for %s died (%s)", subject,
			    strsignal(WTERMSIG(status)));
	if (WEXITSTATUS(status))
		return fail(err, -EIO, "the hook for %s exited with status %d", subject,
			    WEXITSTATUS(status));
	return 0;
}
