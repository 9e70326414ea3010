/*
 * Empties the boot's buffer into memory, and gives the buffer back. Reading consumes it, and the
 * disk may not be writable yet, so this comes first and only once.
 */
#pragma once

#include "boot_buffer.h"
#include "capture.h"

struct boot_copy_cpu {
	uint64_t marker_ns;		    /* on the buffer's clock; 0 if there was none */
	uint64_t built_in[EVENT_MIGRATION]; /* how many of each it has */
};

/* It lies in memory that the recorder shares with its workers. */
struct boot_copy {
	int fd;		      /* of a snapshot whose times are on the buffer's clock */
	uint64_t first_ns;    /* the first time after 0 */
	uint64_t unaccounted; /* entries that the kernel counted, and we did not get */
	struct boot_copy_cpu cpus[];
};

/* In a worker. Does nothing if it has been done. */
int boot_drain(struct boot_copy *copy, const struct capture_snapshot *snapshot, struct error *err);
