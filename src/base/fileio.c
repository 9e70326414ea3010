#include "fileio.h"

#include "fail.h"
#include "idmap.h"

#include <limits.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

int write_all(int fd, const void *data, size_t size)
{
	for (const char *at = data; size;) {
		ssize_t done = TEMP_FAILURE_RETRY(write(fd, at, size));
		if (done < 0)
			return negative_errno();
		at += done;
		size -= (size_t)done;
	}
	return 0;
}

ssize_t read_at(int fd, void *data, size_t size, uint64_t offset)
{
	size_t total = 0;
	while (total < size) {
		ssize_t done = TEMP_FAILURE_RETRY(
			pread(fd, (char *)data + total, size - total, (off_t)(offset + total)));
		if (done < 0)
			return negative_errno();
		if (done == 0)
			break;
		total += (size_t)done;
	}
	return (ssize_t)total;
}

int read_text(int dir_fd, const char *path, char *text, size_t size)
{
	AUTO_CLOSE int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
	return fd < 0 ? negative_errno() : reread_text(fd, text, size);
}

int reread_text(int fd, char *text, size_t size)
{
	ssize_t length = TEMP_FAILURE_RETRY(pread(fd, text, size - 1, 0));
	if (length < 0)
		return negative_errno();
	if (length && text[length - 1] == '\n')
		length--;
	text[length] = '\0';
	return (int)length;
}

int read_file(int dir_fd, const char *path, size_t max_bytes, struct bytes *bytes)
{
	AUTO_CLOSE int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return negative_errno();
	char block[16384];
	for (ssize_t done; (done = TEMP_FAILURE_RETRY(read(fd, block, sizeof(block))));) {
		if (done < 0)
			return negative_errno();
		if (bytes->size + (size_t)done > max_bytes)
			return -EFBIG;
		bytes_append(bytes, block, (size_t)done);
	}
	if (!bytes_extend(bytes, 1))
		return -ENOMEM;
	bytes->size--;
	return 0;
}

int make_folders(const char *path, mode_t mode)
{
	AUTO_FREE char *copy = strdup(path);
	if (!copy)
		return -ENOMEM;
	for (char *slash = copy; *slash && (slash = strchr(slash + 1, '/'));) {
		if (!slash[strspn(slash, "/")])
			break;
		*slash = '\0';
		/* If a parent cannot be made, the last mkdir() reports it. */
		(void)mkdir(copy, 0755);
		*slash = '/';
	}
	return mkdir(path, mode) == 0 || errno == EEXIST ? 0 : negative_errno();
}

int check_folder(const char *path)
{
	AUTO_FREE char *copy = strdup(path);
	if (!copy)
		return -ENOMEM;
	const char *nearest = copy;
	struct stat status;
	while (stat(nearest, &status) < 0) {
		if (errno != ENOENT || nearest != copy)
			return errno == EACCES ? 0 : negative_errno();
		char *slash = strrchr(copy, '/');
		if (slash && slash > copy)
			*slash = '\0';
		else
			nearest = slash ? "/" : ".";
	}
	if (!S_ISDIR(status.st_mode))
		return -ENOTDIR;
	return access(nearest, W_OK) < 0 && errno == EROFS ? -EROFS : 0;
}

DIR *list_folder(int dir_fd, const char *path)
{
	AUTO_CLOSE int fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *dir = fd < 0 ? NULL : fdopendir(fd);
	if (dir)
		take_fd(&fd);
	return dir;
}

uint32_t next_numbered(DIR *dir)
{
	for (const struct dirent *entry; (entry = readdir(dir));) {
		char *end;
		unsigned long number = strtoul(entry->d_name, &end, 10);
		if (number && !*end)
			return (uint32_t)number;
	}
	return 0;
}

struct fd_path fd_path(int fd)
{
	struct fd_path path;
	snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", fd);
	return path;
}

int reopen(int fd, int flags)
{
	int opened = open(fd_path(fd).text, flags | O_CLOEXEC);
	return opened < 0 ? negative_errno() : opened;
}

uint32_t file_system_of(int fd)
{
	struct statfs system;
	return fstatfs(fd, &system) == 0 ? (uint32_t)system.f_type : 0;
}

bool is_in_memory(int fd)
{
	uint32_t system = file_system_of(fd);
	return system == RAMFS_MAGIC || system == TMPFS_MAGIC;
}

int replace_file(int dir_fd, const char *path, const void *data, size_t size, mode_t mode)
{
	struct stat status;
	/* Such as /dev/stdout, which must stay what it is. */
	if (dir_fd == AT_FDCWD && stat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
		AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);
		return fd < 0 ? negative_errno() : write_all(fd, data, size);
	}
	char draft[PATH_MAX];
	snprintf(draft, sizeof(draft), "%s.draft-%08x", path, (unsigned)random_id());
	AUTO_CLOSE int fd = openat(dir_fd, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	if (fd < 0)
		return negative_errno();
	int r = write_all(fd, data, size);
	if (r == 0 && (fsync(fd) < 0 || renameat(dir_fd, draft, dir_fd, path) < 0))
		r = negative_errno();
	if (r < 0)
		unlinkat(dir_fd, draft, 0);
	return r;
}

bool is_same_file(const char *path, const char *other)
{
	struct stat a, b;
	return stat(path, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev &&
	       a.st_ino == b.st_ino;
}

static int open_resolving(int root_fd, const char *path, int flags, uint64_t resolve)
{
	struct open_how how = {.flags = (uint64_t)(O_PATH | O_CLOEXEC | flags), .resolve = resolve};
	/* A mount or an unmount anywhere on the machine fails a look-up that is under way. */
	for (int attempts_left = 16;; attempts_left--) {
		int fd = (int)syscall(SYS_openat2, root_fd, path, &how, sizeof(how));
		if (fd >= 0 || errno != EAGAIN || !attempts_left)
			return fd;
	}
}

int open_cached(int root_fd, const char *path)
{
	return open_resolving(root_fd, path, 0,
			      RESOLVE_CACHED | (root_fd == AT_FDCWD ? 0 : RESOLVE_IN_ROOT));
}

int open_in_root(int root_fd, const char *path, int flags)
{
	return open_resolving(root_fd, path, flags, RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);
}
