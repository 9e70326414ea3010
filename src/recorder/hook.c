#include "hook.h"

#include "clocks.h"
#include "fileio.h"
#include "store.h"

#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

/* Its output goes to our standard error, because standard output is for results. */
static int spawn_shell(const char *command, pid_t *ret)
{
	posix_spawn_file_actions_t files;
	posix_spawnattr_t attributes;
	sigset_t none, all;
	sigemptyset(&none);
	sigfillset(&all);
	posix_spawn_file_actions_init(&files);
	posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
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

static bool ends_in_time(pid_t pid, uint64_t timeout_ns)
{
	uint64_t deadline_ns = monotonic_ns() + timeout_ns;
	AUTO_CLOSE int fd = pidfd_open(pid, 0);
	while (ms_until(deadline_ns))
		if (poll(&(struct pollfd){fd, POLLIN, 0}, 1, ms_until(deadline_ns)) > 0)
			return true;
	return false;
}

int hook_run(const struct hook *hook, const char *path, const char *reason, struct error *err)
{
	AUTO_CLOSE int held = store_hold(path);
	if (held < 0)
		return fail_code(err, held, "the hook did not run for %s", path);
	pid_t pid;
	/* In the environment, never in the command's text, so that the shell reads neither as code.
	 */
	if (setenv("LOOKBACK_SNAPSHOT", path, 1) < 0 || setenv("LOOKBACK_REASON", reason, 1) < 0)
		return fail_memory(err);
	int r = spawn_shell(hook->command, &pid);
	if (r < 0)
		return fail_code(err, r, "cannot run the hook with /bin/sh");
	if (!ends_in_time(pid, hook->timeout_ns)) {
		kill(-pid, SIGKILL);
		/* Not for good: it may be stuck in the kernel. */
		if (ends_in_time(pid, NS_PER_S))
			waitpid(pid, NULL, 0);
		return fail(err, -ETIMEDOUT,
			    "the hook for %s was killed after %s; see --hook-timeout", path,
			    duration_text(hook->timeout_ns).text);
	}
	int status = 0;
	waitpid(pid, &status, 0);
	if (WIFSIGNALED(status))
		return fail(err, -EIO, "the hook for %s died (%s)", path,
			    strsignal(WTERMSIG(status)));
	if (WEXITSTATUS(status))
		return fail(err, -EIO, "the hook for %s exited with status %d", path,
			    WEXITSTATUS(status));
	return 0;
}
