#include "real_root.h"

#include "fileio.h"
#include "units.h"

#include <fcntl.h>
#include <sys/stat.h>

#define CHECK_INTERVAL_NS (100 * NS_PER_MS)

/* A process has one root. The descriptor still works once /proc has been moved away. */
static struct follower {
	struct loop *loop;
	int proc_fd;
} follower;

bool root_is_initramfs(void)
{
	AUTO_CLOSE int fd = open("/", O_PATH | O_CLOEXEC);
	return is_in_memory(fd);
}

static void on_check(void *context)
{
	struct stat ours, theirs;
	if (stat("/", &ours) < 0 || fstatat(follower.proc_fd, "1/root", &theirs, 0) < 0 ||
	    ours.st_dev == theirs.st_dev)
		return;
	AUTO_CLOSE int root_fd =
		openat(follower.proc_fd, "1/root", O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (root_fd >= 0 && fchdir(root_fd) == 0 && chroot(".") == 0) {
		loop_cancel(follower.loop, context);
		close_fd(&follower.proc_fd);
	}
}

int real_root_follow(struct loop *loop, struct error *err)
{
	struct stat ours, theirs;
	/* A process that has been given a root of its own stays there. */
	if (!root_is_initramfs() || stat("/", &ours) < 0 || stat("/proc/1/root", &theirs) < 0 ||
	    ours.st_dev != theirs.st_dev)
		return 0;
	follower = (struct follower){loop, open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC)};
	return loop_every(loop, CHECK_INTERVAL_NS, on_check, &follower, err);
}
