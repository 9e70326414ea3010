/* Runs jobs in workers, a few at a time, with a bounded queue behind them. */
#pragma once

#include "pairs.h"
#include "worker.h"

#define JOBS_RUNNING_MAX 4
#define JOBS_WAITING_MAX 32

struct job {
	struct job_queue *queue;
	struct bytes request; /* pairs */
	int client_fd;	      /* negative if nobody waits for the result */
	struct worker worker;
	bool answered;
	uint64_t number; /* for the kind to use as it likes */
};

struct job_kind {
	struct worker_job worker; /* its name and privileges */
	/* May be NULL. Prepares what the worker needs, and then calls job_start_worker(). */
	int (*start)(void *context, struct job *job, struct error *err);
	/* In the worker: appends pairs to the result. */
	int (*run)(void *context, const struct job *job, struct bytes *result, struct error *err);
	/* Gets the result, or a list with the key "error". Takes over job->client_fd. */
	void (*finish)(void *context, struct job *job, const struct bytes *result);
	const char *failure; /* how a message about a dead worker begins */
};

struct job_queue {
	struct loop *loop;
	const struct job_kind *kind;
	void *context;
	struct job running[JOBS_RUNNING_MAX], waiting[JOBS_WAITING_MAX + 1];
	size_t waiting_count;
};

/*
 * Takes over the request and the descriptor. Ends in finish(), perhaps before it returns. A place
 * is kept for one request with the key "last".
 */
void job_queue_add(struct job_queue *queue, struct bytes *request, int client_fd);
/* Adds a job with an empty request and no client, unless one is running or waiting. */
void job_queue_add_if_idle(struct job_queue *queue);
size_t job_queue_length(const struct job_queue *queue);
/* Drops every job without finishing it. Workers that outlive their parent are left to end. */
void job_queue_clear(struct job_queue *queue);
/* The same, but kills the workers. */
void job_queue_abandon(struct job_queue *queue);

int job_start_worker(struct job *job, const int *keep_fds, size_t keep_count, struct error *err);
