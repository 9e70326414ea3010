#include "persist_dir.h"

#include "app_layout.h"
#include "clocks.h"
#include "fileio.h"
#include "recovery_input.h"

#include <fnmatch.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#define BOOT_PATTERN BOOT_FOLDER_PREFIX "????????[-]????[-]????[-]????[-]????????????"
#define REMOVED_SUFFIX ".removed"

enum medium medium_of(int dir_fd)
{
	if (is_in_memory(dir_fd))
		return MEDIUM_MEMORY;
	AUTO_CLOSE int fd = openat(dir_fd, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	void *trial = mmap(NULL, PAGE_BYTES, PROT_WRITE, MAP_SHARED_VALIDATE | MAP_SYNC, fd, 0);
	if (trial == MAP_FAILED)
		return MEDIUM_DISK;
	munmap(trial, PAGE_BYTES);
	return MEDIUM_DAX;
}

const char *medium_name(enum medium medium)
{
	return (const char *[]){"dax", "disk", "memory"}[medium];
}

static void empty_folder(int fd)
{
	AUTO(closedir) DIR *dir = list_folder(fd, ".");
	for (const struct dirent *entry; dir && (entry = readdir(dir));)
		if (unlinkat(fd, entry->d_name, 0) < 0)
			unlinkat(fd, entry->d_name, AT_REMOVEDIR);
}

/* It does not recurse, since other users can make folders in the folder of rings. */
static void remove_now(int parent_fd, const char *name)
{
	const int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
	AUTO_CLOSE int fd = openat(parent_fd, name, flags);
	AUTO_CLOSE int rings_fd = openat(fd, APP_FOLDER_NAME, flags);
	empty_folder(rings_fd);
	empty_folder(fd);
	unlinkat(parent_fd, name, AT_REMOVEDIR);
}

void boot_folder_remove(const char *path)
{
	char aside[PATH_MAX];
	snprintf(aside, sizeof(aside), "%s" REMOVED_SUFFIX, path);
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	AUTO_CLOSE int parent_fd = openat(fd, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	bool is_aside = rename(path, aside) == 0;
	fsync(parent_fd);
	remove_now(AT_FDCWD, is_aside ? aside : path);
}

int boot_folder_lock(const char *path)
{
	/* A file, since any user who can open a folder could lock that. */
	AUTO_CLOSE int dir_fd = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	AUTO_CLOSE int fd = dir_fd < 0 ? -1
				       : openat(dir_fd, "lock",
						O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	return fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0 ? negative_errno() : take_fd(&fd);
}

static struct short_text boot_name(void)
{
	struct short_text name = {BOOT_FOLDER_PREFIX};
	size_t length = strlen(name.text);
	read_text(AT_FDCWD, "/proc/sys/kernel/random/boot_id", name.text + length,
		  sizeof(name.text) - length);
	return name;
}

static int make_boot_folder(struct persist_dir *dir, DIR *top, struct error *err)
{
	for (const struct dirent *entry; (entry = readdir(top));)
		if (fnmatch(BOOT_PATTERN REMOVED_SUFFIX, entry->d_name, 0) == 0)
			remove_now(dirfd(top), entry->d_name);
	snprintf(dir->boot_path, sizeof(dir->boot_path), "%s/%s", dir->path, boot_name().text);
	mkdir(dir->boot_path, 0700);
	dir->lock_fd = boot_folder_lock(dir->boot_path);
	if (dir->lock_fd == -EWOULDBLOCK)
		return fail(err, -EBUSY,
			    "another recorder uses %s; choose another folder with --persist",
			    dir->path);
	dir->boot_fd = open(dir->boot_path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (dir->lock_fd < 0 || dir->boot_fd < 0 ||
	    (mkdirat(dir->boot_fd, APP_FOLDER_NAME, 0700) < 0 && errno != EEXIST) ||
	    fsync(dir->boot_fd) < 0 || fsync(dirfd(top)) < 0)
		return fail_code(err, dir->lock_fd < 0 ? dir->lock_fd : negative_errno(),
				 "cannot write in %s, the folder of --persist", dir->path);
	dir->medium = medium_of(dir->boot_fd);
	return 0;
}

static int check_owner(const char *path, const struct stat *status, struct error *err)
{
	if ((status->st_uid && status->st_uid != geteuid()) ||
	    (status->st_mode & (S_IWOTH | S_IWGRP)))
		return fail(
			err, -EPERM,
			"others can write in %s, so they could forge a recording; give --persist a folder of its own",
			path);
	return 0;
}

int persist_dir_check(const char *path, struct error *err)
{
	int r = check_folder(path);
	if (r < 0)
		return fail_code(err, r, "cannot write in %s, the folder of --persist", path);
	struct stat status;
	return stat(path, &status) < 0 ? 0 : check_owner(path, &status, err);
}

int persist_dir_open(const char *path, struct persist_dir *dir, struct error *err)
{
	bool is_new = access(path, F_OK) < 0;
	int r = make_folders(path, 0755);
	if (r < 0)
		return fail_code(err, r, "cannot create %s, the folder of --persist", path);
	/* Whatever the umask: every user's programs may have to get in. */
	if (is_new)
		chmod(path, 0755);
	AUTO(closedir) DIR *top = list_folder(AT_FDCWD, path);
	struct stat status;
	*dir = (struct persist_dir){.path = realpath(path, NULL), .boot_fd = -1, .lock_fd = -1};
	if (!top || !dir->path || fstat(dirfd(top), &status) < 0)
		return fail_errno(err, "cannot open %s, the folder of --persist", path);
	r = check_owner(dir->path, &status, err);
	return r < 0 ? r : make_boot_folder(dir, top, err);
}

void persist_dir_close(struct persist_dir *dir)
{
	if (!dir->path)
		return;
	close_fd(&dir->boot_fd);
	close_fd(&dir->lock_fd);
	free(TAKE(dir->path));
}

/* The kernel knows whether the machine saves its CPUs' caches when the power fails. */
static bool caches_last(int fd)
{
	struct stat status = {0};
	fstat(fd, &status);
	for (int is_partition = 0; is_partition < 2; is_partition++) {
		char path[96], flushes[8];
		snprintf(path, sizeof(path), "/sys/dev/block/%u:%u/%sdax/write_cache",
			 major(status.st_dev), minor(status.st_dev), is_partition ? "../" : "");
		if (read_text(AT_FDCWD, path, flushes, sizeof(flushes)) > 0)
			return *flushes == '0';
	}
	return false;
}

void persist_dir_link_rings(const struct persist_dir *dir, int runtime_fd)
{
	char target[PATH_MAX] = "";
	if (readlinkat(runtime_fd, APP_FOLDER_NAME, target, sizeof(target) - 1) > 0 &&
	    (!strstr(target, boot_name().text) || access(target, F_OK) < 0))
		unlinkat(runtime_fd, APP_FOLDER_NAME, 0);
	if (!dir->path || dir->medium != MEDIUM_DAX)
		return;
	unlinkat(runtime_fd, APP_FOLDER_NAME, AT_REMOVEDIR);
	snprintf(target, sizeof(target), "%s/" APP_FOLDER_NAME, dir->boot_path);
	fchmod(dir->boot_fd, 0711);
	if (symlinkat(target, runtime_fd, APP_FOLDER_NAME) == 0 && caches_last(dir->boot_fd))
		mknodat(runtime_fd, APP_LASTING_CACHES_NAME, S_IFREG | 0644, 0);
}

bool persist_dir_has_rings(const struct persist_dir *dir, int rings_fd)
{
	struct stat ours, theirs;
	return fstatat(dir->boot_fd, APP_FOLDER_NAME, &ours, 0) == 0 &&
	       fstat(rings_fd, &theirs) == 0 && ours.st_dev == theirs.st_dev &&
	       ours.st_ino == theirs.st_ino;
}

static int oldest_first(const void *left, const void *right)
{
	return COMPARE(((const struct boot_folder *)left)->made_ns,
		       ((const struct boot_folder *)right)->made_ns);
}

bool boot_folders_list(const char *path, boot_folders *boots)
{
	AUTO(closedir) DIR *dir = list_folder(AT_FDCWD, path);
	for (const struct dirent *entry; dir && (entry = readdir(dir));) {
		if (fnmatch(BOOT_PATTERN, entry->d_name, 0) != 0)
			continue;
		char lock[PATH_MAX];
		struct stat status = {0};
		snprintf(lock, sizeof(lock), "%s/lock", entry->d_name);
		fstatat(dirfd(dir), lock, &status, 0);
		struct boot_folder boot = {.made_ns = timespec_ns(status.st_mtim)};
		if (asprintf(&boot.path, "%s/%s", path, entry->d_name) < 0)
			return false;
		if (!vec_push(boots, boot)) {
			free(boot.path);
			return false;
		}
	}
	vec_sort(boots, oldest_first);
	return true;
}

void boot_folders_clear(boot_folders *boots)
{
	vec_each(boot, boots)
		free(boot->path);
	vec_clear(boots);
}
