/* The ftrace instance of `lookback boot --persist`, in reserved memory that outlives a reboot. */
#pragma once

#include "event_plan.h"

#define PERSISTENT_INSTANCE "lookback"

/* All zeros is none. */
struct persistent_buffer {
	bool is_open;
	int root_fd, fd, lock_fd;
};

/* Changes nothing. -ENOENT if the kernel has none, and -EBUSY if another recorder holds it. */
int persistent_buffer_open(struct persistent_buffer *buffer, struct error *err);
/* The buffer goes on recording. */
void persistent_buffer_close(struct persistent_buffer *buffer);

/* Until it is on, it holds what an earlier boot left. */
bool persistent_buffer_is_on(const struct persistent_buffer *buffer);
/* Switches it off, and erases it. */
void persistent_buffer_empty(const struct persistent_buffer *buffer);
/*
 * Starts it afresh with scheduling and tasks' names, and the plan's events if there is one. Appends
 * their definitions.
 */
int persistent_buffer_start(const struct persistent_buffer *buffer, const struct event_plan *plan,
			    struct bytes *definitions, struct error *err);
