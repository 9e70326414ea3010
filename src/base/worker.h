/*
 * Runs a job in a forked process, so that neither a slow disk nor a crash there reaches the
 * parent. The worker keeps the parent's blocked signals, and shares its memory as of the fork.
 */
#pragma once

#include "capabilities.h"
#include "loop.h"

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#define WORKER_MESSAGE_MAX_BYTES 32768

struct worker {
	pid_t pid;	   /* 0 when there is none */
	int fd;		   /* yields the job's messages, then the end of file once it has exited */
	struct loop *loop; /* that watches `fd`, or NULL */
};

struct worker_job {
	const char *name; /* for ps; at most 15 bytes */
	/* Sends its results to `fd` with worker_send(). Returns 0 or a negative errno. */
	int (*run)(void *context, int fd);
	void *context;
	/* Every other descriptor, except the standard three, is closed in the worker. */
	const int *keep_fds;
	size_t keep_count;
	bool outlives_parent;
	bool yields_with_parent; /* see yielding.h */
	uint64_t capabilities;	 /* it gives up all others */
	bool runs_programs;	 /* else not even running one brings them back */
};

int worker_start(const struct worker_job *job, struct worker *ret, struct error *err);
/* Calls back for each message, until the worker has ended. On failure it kills the worker. */
int worker_watch(struct worker *worker, struct loop *loop, loop_callback on_message, void *context,
		 struct error *err);
int worker_send(int fd, const void *message, size_t size);

/* Never blocks. Returns one message's size, -EAGAIN when none waits, or 0 once the job ended. */
ssize_t worker_receive(const struct worker *worker, void *message, size_t size);
/* After worker_receive() gave 0: reaps the worker, and returns its job's result. */
int worker_finish(struct worker *worker, struct error *err);
/* Kills the worker, if there is one. Waits only briefly, since it may be stuck in the kernel. */
void worker_abandon(struct worker *worker);
/* Stops listening to the worker, if there is one, and lets it end by itself. */
void worker_leave(struct worker *worker);

/* The CPU time of every worker that this process has started, with that of their own. */
uint64_t workers_cpu_ns(void);
