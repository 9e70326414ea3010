#include "runtime_dir.h"

#include "app_folder.h"
#include "clocks.h"
#include "descriptors.h"
#include "fileio.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#define LOCK_NAME "lookback.lock"
/* A folder is locked an instant after it is made. */
#define ABANDONED_MIN_AGE_NS (10 * NS_PER_S)

static const char *const private_parents[] = {"/dev/shm", "/tmp"};

/* A POSIX lock, because workers must not inherit it. */
pid_t runtime_dir_holder(int dir_fd)
{
	AUTO_CLOSE int fd =
		openat(dir_fd, LOCK_NAME, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	struct flock lock = {.l_type = F_WRLCK};
	/* A lock that cannot be looked at may be held, and then its folder must not be cleared. */
	if (fd < 0 && is_descriptor_shortage(-errno))
		return -1;
	if (fd < 0 || fcntl(fd, F_GETLK, &lock) < 0 || lock.l_type == F_UNLCK)
		return 0;
	/* A holder in another pid namespace has no number here. */
	return lock.l_pid ? lock.l_pid : -1;
}

static int take_lock(const struct runtime_dir *dir, struct error *err)
{
	for (;;) {
		AUTO_CLOSE int fd =
			openat(dir->fd, LOCK_NAME, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
		struct stat status;
		if (fd < 0)
			return fail_errno(err, "cannot write in the runtime folder %s", dir->path);
		if (fcntl(fd, F_SETLK, &(struct flock){.l_type = F_WRLCK}) < 0)
			return fail(
				err, -EBUSY,
				"a recorder (pid %d) already uses %s; stop it, or choose another --runtime-dir",
				runtime_dir_holder(dir->fd), dir->path);
		/* Unless the last holder removed the file after we had opened it. */
		if (fstat(fd, &status) < 0 || status.st_nlink)
			return take_fd(&fd);
	}
}

/* The lock file's size says so, since that takes no room on a full file system. */
void runtime_dir_set_busy(const struct runtime_dir *dir, bool is_busy)
{
	if (dir->path && dir->lock_fd >= 0)
		(void)!ftruncate(dir->lock_fd, is_busy);
}

bool runtime_dir_is_busy(int dir_fd)
{
	struct stat status;
	return fstatat(dir_fd, LOCK_NAME, &status, AT_SYMLINK_NOFOLLOW) == 0 && status.st_size;
}

static bool has_socket(int dir_fd, const char *name)
{
	struct stat status;
	return fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISSOCK(status.st_mode);
}

void remove_socket(int dir_fd, const char *name)
{
	if (has_socket(dir_fd, name))
		unlinkat(dir_fd, name, 0);
}

static void remove_sockets(int dir_fd)
{
	remove_socket(dir_fd, CONTROL_SOCKET_NAME);
	remove_socket(dir_fd, APP_SOCKET_NAME);
}

static void remove_contents(int dir_fd)
{
	remove_sockets(dir_fd);
	app_folder_remove(dir_fd);
	unlinkat(dir_fd, APP_THRESHOLDS_NAME, 0);
	unlinkat(dir_fd, LOCK_NAME, 0);
}

typedef void (*folder_visitor)(void *context, const char *path, int fd, const struct stat *status);

static void visit_if_ours(const char *path, folder_visitor visit, void *context)
{
	AUTO_CLOSE int fd = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	struct stat status;
	if (fd >= 0 && fstat(fd, &status) == 0 && status.st_uid == geteuid())
		visit(context, path, fd, &status);
}

static void visit_private_folders(folder_visitor visit, void *context)
{
	for (size_t i = 0; i < ARRAY_SIZE(private_parents); i++) {
		AUTO(closedir) DIR *parent = list_folder(AT_FDCWD, private_parents[i]);
		for (const struct dirent *entry; parent && (entry = readdir(parent));) {
			char path[PATH_MAX];
			snprintf(path, sizeof(path), "%s/%s", private_parents[i], entry->d_name);
			if (strncmp(entry->d_name, PRIVATE_DIR_PREFIX,
				    strlen(PRIVATE_DIR_PREFIX)) == 0)
				visit_if_ours(path, visit, context);
		}
	}
}

static void remove_if_abandoned(void *context, const char *path, int fd, const struct stat *status)
{
	/* A recorder makes its socket only once it has the lock, so the order of these matters. */
	bool is_past_locking =
		has_socket(fd, CONTROL_SOCKET_NAME) ||
		timespec_ns(status->st_mtim) + ABANDONED_MIN_AGE_NS < clock_ns(CLOCK_REALTIME);
	if (is_past_locking && !runtime_dir_holder(fd)) {
		remove_contents(fd);
		*(bool *)context |= rmdir(path) == 0;
	}
}

bool runtime_dirs_sweep(void)
{
	bool has_removed = false;
	visit_private_folders(remove_if_abandoned, &has_removed);
	return has_removed;
}

static int make_private(struct runtime_dir *dir, struct error *err)
{
	for (size_t i = 0; i < ARRAY_SIZE(private_parents); i++) {
		char path[64];
		snprintf(path, sizeof(path), "%s/" PRIVATE_DIR_PREFIX "XXXXXX", private_parents[i]);
		if (mkdtemp(path)) {
			/* Root's command may become another user, who needs the sockets. */
			if (geteuid() == 0)
				chmod(path, 0711);
			dir->created = true;
			dir->path = strdup(path);
			return dir->path ? 0 : fail_memory(err);
		}
	}
	return fail_errno(err, "cannot create a runtime folder in /dev/shm or /tmp");
}

static int make_named(struct runtime_dir *dir, const char *path, struct error *err)
{
	dir->created = access(path, F_OK) < 0;
	int r = make_folders(path, 0755);
	if (r < 0)
		return fail(
			err, r,
			"cannot create the runtime folder %s (%s); choose another with --runtime-dir",
			path, strerror(-r));
	/* Whatever the umask: every user's programs must get in. */
	if (dir->created)
		chmod(path, 0755);
	dir->path = realpath(path, NULL);
	return dir->path ? 0 : fail_errno(err, "cannot resolve %s", path);
}

int runtime_dir_claim(const char *path, struct runtime_dir *ret, struct error *err)
{
	AUTO_VALUE(runtime_dir_release) struct runtime_dir dir = {.fd = -1, .lock_fd = -1};
	runtime_dirs_sweep();
	int r = path ? make_named(&dir, path, err) : make_private(&dir, err);
	if (r < 0)
		return r;
	struct stat status;
	dir.fd = open(dir.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (dir.fd < 0 || fstat(dir.fd, &status) < 0)
		return fail_errno(err, "cannot open the runtime folder %s", dir.path);
	if (status.st_uid != geteuid() || (status.st_mode & S_IWOTH))
		return fail(
			err, -EPERM,
			"the runtime folder %s %s, so its socket could be replaced; choose another with --runtime-dir",
			dir.path,
			status.st_uid != geteuid() ? "belongs to another user"
						   : "can be written by anyone");
	dir.is_left = runtime_dir_was_used(dir.path);
	dir.lock_fd = take_lock(&dir, err);
	if (dir.lock_fd < 0)
		return dir.lock_fd;
	*ret = dir;
	dir.path = NULL;
	return 0;
}

void runtime_dir_release(struct runtime_dir *dir)
{
	if (!dir->path)
		return;
	if (dir->lock_fd >= 0 && dir->is_left)
		remove_sockets(dir->fd);
	else if (dir->lock_fd >= 0)
		remove_contents(dir->fd);
	if (dir->created)
		rmdir(dir->path);
	close_fd(&dir->lock_fd);
	close_fd(&dir->fd);
	free(TAKE(dir->path));
}

bool runtime_dir_was_used(const char *path)
{
	AUTO_CLOSE int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	return faccessat(fd, LOCK_NAME, F_OK, 0) == 0;
}

struct candidates {
	size_t count;
	char first[PATH_MAX];
	struct error list;
};

static void count_if_held(void *context, const char *path, int fd, const struct stat *status)
{
	(void)status;
	struct candidates *found = context;
	pid_t pid = runtime_dir_holder(fd);
	if (!pid)
		return;
	error_set(&found->list, "%s%s%s (pid %d)", found->list.message, found->count ? ", " : "",
		  path, pid);
	if (!found->count++)
		snprintf(found->first, sizeof(found->first), "%s", path);
}

int runtime_dir_find(const char *option, char **ret, struct error *err)
{
	struct candidates found = {.first = RUNTIME_DIR_DEFAULT};
	const char *chosen = runtime_dir_chosen(option);
	if (!chosen) {
		visit_if_ours(RUNTIME_DIR_DEFAULT, count_if_held, &found);
		visit_private_folders(count_if_held, &found);
		if (found.count > 1)
			return fail(err, -ENOTUNIQ,
				    "%zu recorders are running; choose one with --runtime-dir: %s",
				    found.count, found.list.message);
		/* With none of our own, someone else's daemon will say whether we may ask it. */
		if (!found.count && access(RUNTIME_DIR_DEFAULT "/" CONTROL_SOCKET_NAME, F_OK) < 0)
			return fail(
				err, -ENOENT,
				"no recorder of yours is running; start `lookback daemon`, or name one with --runtime-dir");
	}
	*ret = strdup(chosen ? chosen : found.first);
	return *ret ? 0 : fail_memory(err);
}
