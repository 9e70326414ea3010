/* Copies of the stacks of waiting threads. Those of long runs go to the scheduler's BPF rings. */
#include "live_unwinder.h"
#include "proc_task.h"
#include "source.h"
#include "wait_stacks.h"
#include "worker.h"

#include <poll.h>

/* A ring of raw stacks must hold at least one stack. Old stacks matter little, so it is capped. */
#define RAW_MIN_PAGES 8
#define RUN_STACK_MAX_PAGES 256
#define WAIT_STACK_MAX_PAGES 1024

/* For the threads that are waiting at the moment of a snapshot. */
#define WAITING_STACKS 8
#define STALLED_STACKS 64
#define THREADS_SEARCHED 1024
#define WAITING_PAGES 1024
#define UNWOUND_PAGES 256
#define WAITING_LEAST_NS (10 * NS_PER_MS)
#define TAKING_MAX_MS 1000

static void take_memory(struct budget *budget)
{
	const struct latency_config *latency = &budget->config->latency;
	bool is_wanted = event_plan_sample_hz(budget->plan, budget->config->sample_hz) ||
			 latency->rules.count || latency->on_crash;
	if (!is_wanted || budget->pages / 16 < RAW_MIN_PAGES)
		return;
	budget->pages_per_cpu[STREAM_RAW_STACKS] =
		LESSER(budget->pages / (budget->sample_copy_pages ? 16 : 12), RUN_STACK_MAX_PAGES);
	budget->wait_stack_pages =
		LESSER(budget->pages / 12, WAIT_STACK_MAX_PAGES / budget->cpu_count + 1) *
		budget->cpu_count;
}

static int open_source(struct source_setup *setup, void **ret, struct error *err)
{
	if (!setup->latency || !setup->budget->wait_stack_pages)
		return 0;
	setup->wait_ring = worker_ring_new(STREAM_RAW_STACKS, setup->budget->wait_stack_pages);
	*ret = setup->wait_ring ? setup : NULL;
	return *ret ? 0 : fail_memory(err);
}

static void close_source(void *source)
{
	worker_ring_free(((struct source_setup *)source)->wait_ring);
}

static bool list_rings(const void *source, ring_views *views, struct summary *summary)
{
	(void)summary;
	return vec_push(views, worker_ring_view(((const struct source_setup *)source)->wait_ring));
}

static void list_fds(const void *source, int fds[SOURCE_FDS_MAX])
{
	_Static_assert(LATENCY_FDS <= SOURCE_FDS_MAX, "they fit");
	latency_fds(((const struct source_setup *)source)->latency, fds);
}

struct taking_job {
	const struct contents *contents;
	struct stack_taker taker;
	struct worker_ring *unwound;
};

static int take_waiting(void *context, int fd)
{
	(void)fd;
	struct taking_job *job = context;
	struct stall stall = job->contents->summary.stall;
	/* A program reports the id that its thread has inside its own pid namespace. */
	if (job->contents->has_inner_tid)
		stall.tid = proc_task_outer_tid(stall.pid, stall.tid);
	struct stack_request request = {.least_wait_ns = WAITING_LEAST_NS,
					.most = stall.is_open ? STALLED_STACKS : WAITING_STACKS,
					.most_searched = THREADS_SEARCHED,
					.stall = job->contents->summary.has_stall ? &stall : NULL};
	take_wait_stacks(&job->taker, &request);
	AUTO_VALUE(live_unwinder_clear) struct live_unwinder unwinder;
	live_unwinder_open(&unwinder, job->taker.latency, NULL, job->unwound);
	struct ring_view view = worker_ring_view(job->taker.ring);
	live_unwinder_follow(&unwinder, &(ring_views){.items = &view, .count = 1});
	return 0;
}

/* Such a ring must not count as the recorder's memory. */
static bool copy_temporary(struct contents *contents, const struct worker_ring *ring)
{
	struct ring_view view = worker_ring_view(ring);
	struct stream_summary before = contents->summary.streams[view.stream];
	int r = contents_copy_rings(contents, &(ring_views){.items = &view, .count = 1}, NULL);
	contents->summary.streams[view.stream] = before;
	return r == 0;
}

/* The copying has a worker of its own, which is given up if a process's memory stays locked. */
static bool gather(const void *source, struct contents *contents, bool with_history)
{
	const struct latency *latency = ((const struct source_setup *)source)->latency;
	if (!with_history || !latency->settings.takes_user_stacks)
		return true;
	AUTO(worker_ring_free)
	struct worker_ring *ring = worker_ring_new(STREAM_RAW_STACKS, WAITING_PAGES);
	AUTO(worker_ring_free)
	struct worker_ring *unwound = worker_ring_new(STREAM_UNWOUND, UNWOUND_PAGES);
	struct taking_job taking = {.contents = contents,
				    .taker = {.latency = latency, .ring = ring},
				    .unwound = unwound};
	int keep[LATENCY_FDS];
	latency_fds(latency, keep);
	struct worker_job job = {.name = "lookback-stacks",
				 .run = take_waiting,
				 .context = &taking,
				 .keep_fds = keep,
				 .keep_count = LATENCY_FDS,
				 .capabilities = CAN_INSPECT};
	struct worker worker;
	if (!ring || !unwound || worker_start(&job, &worker, NULL) < 0)
		return true;
	poll(&(struct pollfd){.fd = worker.fd, .events = POLLIN}, 1, TAKING_MAX_MS);
	worker_abandon(&worker);
	return copy_temporary(contents, ring) && copy_temporary(contents, unwound);
}

const struct source_type stacks_source = {
	.events = "stacks of waits",
	.take_memory = take_memory,
	.open = open_source,
	.close = close_source,
	.rings = list_rings,
	.fds = list_fds,
	.gather = gather,
};
