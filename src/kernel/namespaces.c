#include "namespaces.h"

#include "fileio.h"
#include "formatted.h"

#include <sched.h>
#include <string.h>
#include <sys/stat.h>

/* The kernel gives the first namespaces fixed inode numbers. */
#define HOST_PID_NAMESPACE 0xeffffffcU
#define HOST_USER_NAMESPACE 0xeffffffdU

struct pid_namespace own_pid_namespace;

static bool is_host_namespace(const char *path, ino_t inode)
{
	struct stat status;
	return stat(path, &status) < 0 || status.st_ino == inode;
}

bool has_own_pid_namespace(void)
{
	return !is_host_namespace("/proc/self/ns/pid", HOST_PID_NAMESPACE);
}

/* A /proc that was mounted further out lists our id in each namespace from there inwards. */
static bool proc_is_of_outer_namespace(void)
{
	AUTO_VALUE(bytes_clear) struct bytes status = {0};
	return read_file(AT_FDCWD, "/proc/self/status", 1 << 20, &status) == 0 &&
	       !strstr((char *)status.data, formatted("\nNSpid:\t%d\n", getpid()).text);
}

int namespaces_check(struct error *err)
{
	if (access("/proc/self/ns", F_OK) < 0)
		return fail(err, -ENOENT, "/proc is missing; mount it");
	if (!is_host_namespace("/proc/self/ns/user", HOST_USER_NAMESPACE))
		return fail(
			err, -EOPNOTSUPP,
			"a user namespace is unsupported; run lookback in the host's (--userns=host)");
	if (has_own_pid_namespace() && proc_is_of_outer_namespace())
		return fail(err, -EOPNOTSUPP,
			    "/proc is that of another pid namespace; mount one for lookback's own");
	return 0;
}

static void join_first_process(const char *kind)
{
	struct formatted theirs = formatted("/proc/1/ns/%s", kind);
	AUTO_CLOSE int fd = open(theirs.text, O_RDONLY | O_CLOEXEC);
	if (fd >= 0 && !is_same_file(theirs.text, formatted("/proc/self/ns/%s", kind).text))
		setns(fd, 0);
}

void namespaces_join_host(void)
{
	if (has_own_pid_namespace())
		return;
	join_first_process("cgroup");
	if (!is_same_file("/", "/proc/1/root"))
		join_first_process("uts");
}
