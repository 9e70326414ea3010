/* The folder of snapshots: adding a file atomically, and rotating the old ones out. */
#pragma once

#include "part.h"
#include "rotation.h"

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

struct store {
	char *dir; /* absolute; the caller frees it */
	bool created;
	uint64_t highest_number;
};

/* Makes the folder if need be, and checks that it can be written. */
int store_prepare(const char *dir, struct store *ret, struct error *err);

#define RECOVERED_MARK "-recovered"

/* What a snapshot's name is made of. */
struct naming {
	uint64_t number, wall_ns;
	uint32_t pool; /* see rotation.h */
};

/* 0 unless it is one of our names. */
uint64_t snapshot_number(const char *name);

/* A file that has no final name yet, and vanishes with its process. */
struct draft {
	const char *dir;
	int dir_fd, fd;
	char name[80]; /* its hidden name, where the file system needs one; then its final name */
	bool hidden;
};

int draft_open(const char *dir, struct draft *ret, struct error *err);
/*
 * Makes the file durable, then gives it its final name, durably. Raises the number if another
 * recorder in the same folder has got there first.
 */
int draft_publish(struct draft *draft, struct naming *naming, struct error *err);
/* Accepts one that is all zeros. */
void draft_close(struct draft *draft);

/* A segment is named from the start, with UNFINISHED_SUFFIX, and stays if it is not finished. */
int segment_file_open(const char *dir, uint64_t wall_ns, struct draft *ret, struct error *err);
/* Makes it durable, and drops the suffix. */
int segment_file_finish(struct draft *draft);

#define SPARED_MAX 64

/* The numbers of snapshots that a client or a hook still needs. */
struct spared {
	uint64_t from; /* this one and all later ones */
	uint64_t numbers[SPARED_MAX];
	size_t count;
};

/*
 * Removes what rotation_choose() says, among the files with our name, owner and magic. One that is
 * spared or locked waits for a later rotation, and no other goes in its place.
 */
int store_rotate(const char *path, const struct rotation *rotation, const struct spared *spared,
		 struct error *err);
