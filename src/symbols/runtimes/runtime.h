/*
 * A runtime whose frames only its process's memory can name. A new one is a folder beside this, and
 * a row in runtimes.c. Whatever it reads may be stale or made up, so it checks all that it can,
 * and names nothing if in doubt.
 */
#pragma once

#include "exports.h"
#include "unwinder.h"

struct runtime_search {
	struct exports exports;
	uint64_t inode;	   /* of the library that may hold a runtime, or else of the program */
	char problem[128]; /* a row says here why it does not understand a runtime that is its own
			    */
	bool is_starting;  /* or that it should be asked again */
};

struct runtime_thread {
	uint32_t inner_tid; /* as its process knows it */
	uint64_t thread_pointer;
	uint64_t futex;		/* on which it waits, or 0 */
	uint64_t script_thread; /* as in struct raw_script, or 0 */
};

/* What is not known is zero. */
struct runtime_wait {
	uint32_t owner_tid; /* of the lock for which it waits, as its process knows it */
	uint16_t stack_flags;
	char pause[sizeof(((struct raw_awaited *)0)->pause)];
	size_t script_count;
	struct raw_script script[SCRIPT_RECORDS_MAX];
};

/* All functions but the first two may be NULL. */
struct runtime {
	const char *library; /* how the name of its file begins, unless it is in the program */
	/* Returns the `data` for the others, or NULL. */
	void *(*open)(struct runtime_search *search);
	void (*close)(void *data);
	/* While the thread waits. */
	void (*look)(void *data, const struct runtime_thread *thread, struct runtime_wait *wait);
	/* The rest runs soon after a stack was copied. This is for code without unwinding tables.
	 */
	enum unwind_result (*step)(void *data, struct unwind_frame *frame);
	/* Whether calls return to this address although no instruction for a call precedes it. */
	bool (*is_returned_to)(void *data, uint64_t address);
	/* Adds the copy's script frames from the frame's index on, as far as they lie below this.
	 */
	void (*name_script_frames)(void *data, struct unwind_frame *frame, uint64_t stack_end);
	/* Leaves the name empty if it has none. */
	void (*name_thread)(void *data, const struct runtime_thread *thread, struct name *name);
};

/* It ends with NULL. */
extern const struct runtime *const runtimes[];

/* The step of an unwinder that asks the runtime of the copy's process, if it has one. */
enum unwind_result runtime_step(void *data, struct unwind_frame *frame);
