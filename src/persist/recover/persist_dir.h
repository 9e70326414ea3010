/* The folder of --persist. Each boot has a folder of its own in it, and writes nowhere else. */
#pragma once

#include "fail.h"
#include "vec.h"

#include <limits.h>

enum medium { MEDIUM_DAX, MEDIUM_DISK, MEDIUM_MEMORY };

/* Finds what kind of file system a folder is on, by trying a file there. */
enum medium medium_of(int dir_fd);
/* "dax" */
const char *medium_name(enum medium medium);

/* All zeros is none. */
struct persist_dir {
	char *path; /* absolute */
	char boot_path[PATH_MAX];
	int boot_fd, lock_fd;
	enum medium medium;
};

/* Whether it could be opened, as far as that shows without making anything. */
int persist_dir_check(const char *path, struct error *err);
/* Makes this boot's folder, or takes over that of a recorder which was killed. */
int persist_dir_open(const char *path, struct persist_dir *dir, struct error *err);
void persist_dir_close(struct persist_dir *dir);
/*
 * Has programs make their rings in this boot's folder if that is on persistent memory, unless the
 * runtime folder has rings already. It also removes a stale link, even if `dir` is all zeros.
 */
void persist_dir_link_rings(const struct persist_dir *dir, int runtime_fd);
/* Whether that folder of rings is this boot's. */
bool persist_dir_has_rings(const struct persist_dir *dir, int rings_fd);

typedef VEC(struct boot_folder {
	char *path;
	uint64_t made_ns;
}) boot_folders;

/* Oldest first. False when memory ran out. */
bool boot_folders_list(const char *path, boot_folders *boots);
void boot_folders_clear(boot_folders *boots);
/* Returns a descriptor that keeps other recorders out, or a negative errno. */
int boot_folder_lock(const char *path);
/* Renames it first, so that a crash cannot leave half of it to be recovered. */
void boot_folder_remove(const char *path);
