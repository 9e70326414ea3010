/*
 * The places in programs at which our BPF programs run. Each thread of the scope needs a perf event
 * for every event that is defined here, so many places share one.
 */
#pragma once

#include "breakpoint_shared.h"
#include "fail.h"
#include "idmap.h"
#include "vec.h"

#include <sys/types.h>

struct breakpoint {
	int program_fd, file_fd;
	uint64_t offset, semaphore_offset;
	bool is_return;
};

struct breakpoint_event {
	int program_fd, file_fd;
	dev_t device;
	ino_t inode;
	bool is_return;
	VEC(struct breakpoint) places;
	struct idmap place_by_key;
	/* Once the kernel has it, after which it takes no more places. */
	uint64_t tracepoint_id;
	int link_fd;
};

/* All zeros is an empty one. */
struct breakpoints {
	VEC(struct breakpoint_event) events;
	size_t defined_count;
	char group[32];
	/*
	 * At a context switch, this kernel swaps the events of two tasks that have only inherited
	 * ones. When either ends, the other's process then loses its breakpoints.
	 */
	bool are_swapped;
};

/*
 * Gives the key that the program will get from breakpoint_key() there. Returns 1 for a new place,
 * and 0 for one that it had. It borrows the program's descriptor, and copies the file's.
 */
int breakpoints_add(struct breakpoints *set, const struct breakpoint *wanted, uint64_t *ret_key);
/*
 * Defines the new events, and attaches their programs. They then fire in every process if
 * `everywhere`, and else only in the caller and where breakpoints_open() is used.
 */
int breakpoints_define(struct breakpoints *set, int tracefs_fd, bool everywhere, struct error *err);
/* Sets an event's breakpoints in a thread's process and in all that the thread starts from now on,
 * until the descriptor that it returns is closed. */
int breakpoints_open(struct breakpoints *set, size_t event, uint32_t tid);
/* Close those descriptors first. `tracefs_fd` is needed only if any event has been defined. */
void breakpoints_clear(struct breakpoints *set, int tracefs_fd);
