/* Whole reads and writes, and folders. Each returns a negative errno on failure. */
#pragma once

#include "cleanup.h"
#include "vec.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/types.h>

DEFINE_AUTO(DIR *, closedir)
DEFINE_AUTO(FILE *, fclose)

int write_all(int fd, const void *data, size_t size);
/* Returns the bytes read, which are fewer than `size` only at the end of the file. */
ssize_t read_at(int fd, void *data, size_t size, uint64_t offset);

/* Reads the start of a small file as a string, less one final newline. Returns its length. */
int read_text(int dir_fd, const char *path, char *text, size_t size);
/* The same, from the start of a file that stays open. */
int reread_text(int fd, char *text, size_t size);
/* Appends a whole file, and then a NUL that `size` does not count. -EFBIG past `max_bytes`. */
int read_file(int dir_fd, const char *path, size_t max_bytes, struct bytes *bytes);

/* Replaces a file at one stroke, and durably. On failure the old one stays, and nothing else. */
int replace_file(int dir_fd, const char *path, const void *data, size_t size, mode_t mode);

/* False if either is missing. */
bool is_same_file(const char *path, const char *other);

/* Like mkdir -p. `mode` is for the last folder; its parents get 0755. */
int make_folders(const char *path, mode_t mode);
/* Makes nothing. Fails if not even root could make the folder, or write in it. */
int check_folder(const char *path);
/* A listing with a position of its own, or NULL with errno set. */
DIR *list_folder(int dir_fd, const char *path);
/* The next entry whose name is a number, as in /proc; 0 at the end. */
uint32_t next_numbered(DIR *dir);

/* Its number in <linux/magic.h>; 0 for a descriptor that is not open. */
uint32_t file_system_of(int fd);
/* Whether it is on a file system that ends with the boot. */
bool is_in_memory(int fd);

/*
 * Whether stat()'s number is the one that the kernel reported for a mapping. Linux 6.1 reports
 * a layer's own, to which an overlay with xino adds the layer in the highest bits.
 */
static inline bool is_reported_inode(uint64_t number, uint64_t reported)
{
	return number == reported || (number & (UINT64_MAX >> 16)) == reported;
}

/* Opens anew the file behind a descriptor, which may be an O_PATH one. */
int reopen(int fd, int flags);

struct fd_path {
	char text[32];
};
/* "/proc/self/fd/N" */
struct fd_path fd_path(int fd);

/* With O_PATH, from the kernel's caches alone, so it never waits. AT_FDCWD stands for our root. */
int open_cached(int root_fd, const char *path);
/* With O_PATH, since a user may have put a device or a pipe there. No link leads out of that root.
 */
int open_in_root(int root_fd, const char *path, int flags);
