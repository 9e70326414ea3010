/* The folder of snapshots: adding a file atomically, and rotating the old ones out. */
#pragma once

#include "fail.h"
#include "units.h"

#include <limits.h>
#include <stdbool.h>

#define SNAPSHOT_SUFFIX ".lbk"
#define NO_LIMIT UINT64_MAX

struct rotation {
	uint64_t keep, keep_bytes, keep_age_ns;
};

#define ROTATION_DEFAULT ((struct rotation){50, GIB, NO_LIMIT})

/* Makes the folder if need be, and checks that it can be written. The caller frees the path. */
int store_prepare(const char *dir, char **ret_absolute, bool *ret_created, struct error *err);

/* A file that has no final name yet, and vanishes with its process. */
struct draft {
	const char *dir;
	int dir_fd, fd;
	char name[64]; /* its hidden name, where the file system needs one; then its final name */
	bool hidden;
};

int draft_open(const char *dir, struct draft *ret, struct error *err);
/* Makes the file durable, then gives it its final name, durably. */
int draft_publish(struct draft *draft, uint64_t wall_ns, struct error *err);
/* Accepts one that is all zeros. */
void draft_close(struct draft *draft);

/*
 * Removes the oldest snapshots that are over a limit. It touches only files with our name, owner
 * and magic, and spares the one named `spare`, any that a hook is reading, and, except for its age,
 * the newest.
 */
int store_rotate(const char *path, const struct rotation *rotation, const char *spare,
		 struct error *err);
/* Keeps rotation away from a snapshot until the returned descriptor is closed. */
int store_hold(const char *path);
