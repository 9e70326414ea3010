/* Reads each stall once, from journals and snapshots of any number of machines. */
#pragma once

#include "stall_files.h"
#include "stall_row.h"

/* All zeros takes every stall. */
struct stall_filter {
	uint64_t since_wall_ns;
	const char *container; /* see place_is_called() */
	const char *service;   /* a process, a port, a socket's path, or PROCESS:PORT */
};

struct stall_reading {
	struct stall_filter filter;
	/* The row is borrowed, and they come in no order. Returns false if memory ran out. */
	bool (*take)(void *context, const struct stall_row *row);
	void *context;

	/* What it finds. */
	uint64_t taken, filtered;
	size_t journal_files, snapshots;
	struct damage damage;
};

/* `sources` ends with NULL. Of a folder's subfolders, `is_flat` leaves only its journal. */
int stalls_read(struct stall_reading *reading, const char *const *sources, bool is_flat,
		struct error *err);
/* Warns of what could not be read. */
void say_unread_stalls(const struct stall_reading *reading);
