/* ftrace's file system, and our instances in it. Failures are negative errnos. */
#pragma once

#include "fail.h"
#include "formatted.h"
#include "vec.h"

/* Returns its top folder. Where it is not mounted, it is opened without mounting it anywhere. */
int tracefs_open(struct error *err);

/* Adds to what a list file holds, or sets a value. */
int tracefs_write(int dir_fd, const char *path, const char *text);
/* Empties a list file. */
int tracefs_empty(int dir_fd, const char *path);
/* Appends a whole file, as read_file() does. */
int tracefs_read(int dir_fd, const char *path, struct bytes *text);

/* Of one of the files of the event "SYSTEM:NAME". */
struct formatted event_path(const char *event, const char *file);

/* What the kernel says of one CPU's buffer. Times are of the buffer's clock. */
struct buffer_stats {
	uint64_t entries, read, overrun, dropped, bytes;
	uint64_t oldest_ns, now_ns;
};
/* -ENODEV for a CPU that has never been online. */
int tracefs_stats(int instance_fd, uint32_t cpu, struct buffer_stats *ret);

#define INSTANCE_PREFIX "lookback."
#define INSTANCE_ID_BYTES 16
#define HEX_4 "[0-9a-f][0-9a-f][0-9a-f][0-9a-f]"
#define INSTANCE_ID_PATTERN HEX_4 HEX_4 HEX_4 HEX_4

/* All zeros is none. */
struct instance {
	char name[48];
	int fd;
	/* While this is open, nobody can remove the instance. Closing it stops the tracing. */
	int hold_fd;
};

/* `role` ends its name. */
int instance_create(int root_fd, const char *role, struct instance *ret, struct error *err);
void instance_remove(int root_fd, struct instance *instance);
/* Whether one of ours has that id. */
bool instance_exists(int root_fd, const char *id);
/* Removes the instances that killed recorders have left. Returns their count. */
size_t instances_sweep(int root_fd);
