#include "job_queue.h"

static void fail_job(struct job *job, const char *cause)
{
	struct job_queue *queue = job->queue;
	struct error err;
	error_set(&err, "%s: %s", queue->kind->failure, cause);
	AUTO_VALUE(bytes_clear) struct bytes result = {0};
	pairs_add(&result, "error", err.message);
	queue->kind->finish(queue->context, job, &result);
}

static void release(struct job *job)
{
	worker_abandon(&job->worker);
	bytes_clear(&job->request);
	close_fd(&job->client_fd);
	job->queue = NULL;
}

static void start_waiting(struct job_queue *queue);

static void on_message(void *context)
{
	struct job *job = context;
	struct job_queue *queue = job->queue;
	uint8_t message[WORKER_MESSAGE_MAX_BYTES];
	ssize_t size = worker_receive(&job->worker, message, sizeof(message));
	if (size > 0 && !job->answered) {
		job->answered = true;
		queue->kind->finish(queue->context, job,
				    &(struct bytes){.data = message, .size = (size_t)size});
	}
	if (size != 0)
		return;
	struct error err = {"its worker process gave no result"};
	worker_finish(&job->worker, &err);
	if (!job->answered)
		fail_job(job, err.message);
	release(job);
	start_waiting(queue);
}

static int run_job(void *context, int fd)
{
	const struct job *job = context;
	AUTO_VALUE(bytes_clear) struct bytes result = {0};
	struct error err;
	if (job->queue->kind->run(job->queue->context, job, &result, &err) < 0)
		pairs_add(&result, "error", err.message);
	else
		pairs_add(&result, "ok", "1");
	return result.failed ? -ENOMEM : worker_send(fd, result.data, result.size);
}

int job_start_worker(struct job *job, const int *keep_fds, size_t keep_count, struct error *err)
{
	struct worker_job work = job->queue->kind->worker;
	work.run = run_job;
	work.context = job;
	work.keep_fds = keep_fds;
	work.keep_count = keep_count;
	int r = worker_start(&work, &job->worker, err);
	return r < 0 ? r : worker_watch(&job->worker, job->queue->loop, on_message, job, err);
}

static void start_waiting(struct job_queue *queue)
{
	for (struct job *job = queue->running; job < queue->running + JOBS_RUNNING_MAX; job++) {
		while (!job->queue && queue->waiting_count) {
			*job = queue->waiting[0];
			memmove(queue->waiting, queue->waiting + 1,
				--queue->waiting_count * sizeof(*queue->waiting));
			struct error err;
			int r = queue->kind->start ? queue->kind->start(queue->context, job, &err)
						   : job_start_worker(job, NULL, 0, &err);
			if (r < 0) {
				fail_job(job, err.message);
				release(job);
			}
		}
	}
}

void job_queue_add(struct job_queue *queue, struct bytes *request, int client_fd)
{
	struct job job = {.queue = queue, .request = *request, .client_fd = client_fd};
	*request = (struct bytes){0};
	size_t room = JOBS_WAITING_MAX + (pairs_text(&job.request, "last") != NULL);
	if (job.request.failed || queue->waiting_count >= room) {
		fail_job(&job,
			 job.request.failed ? "out of memory" : "too many are waiting already");
		release(&job);
		return;
	}
	queue->waiting[queue->waiting_count++] = job;
	start_waiting(queue);
}

void job_queue_add_if_idle(struct job_queue *queue)
{
	if (!job_queue_length(queue))
		job_queue_add(queue, &(struct bytes){0}, -1);
}

size_t job_queue_length(const struct job_queue *queue)
{
	size_t length = queue->waiting_count;
	for (size_t i = 0; i < JOBS_RUNNING_MAX; i++)
		length += queue->running[i].queue != NULL;
	return length;
}

void job_queue_abandon(struct job_queue *queue)
{
	while (queue->waiting_count)
		release(&queue->waiting[--queue->waiting_count]);
	for (size_t i = 0; i < JOBS_RUNNING_MAX; i++)
		if (queue->running[i].queue)
			release(&queue->running[i]);
}

void job_queue_clear(struct job_queue *queue)
{
	for (size_t i = 0; i < JOBS_RUNNING_MAX; i++)
		worker_leave(&queue->running[i].worker);
	job_queue_abandon(queue);
}
