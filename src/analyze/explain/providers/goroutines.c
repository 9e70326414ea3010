#include "goroutines.h"

#include "resumed_waits.h"

#define THREADS_MAX 64

struct threads {
	uint32_t items[THREADS_MAX];
	size_t count;
};

static void add_thread(struct threads *threads, uint32_t tid)
{
	size_t at = 0;
	while (at < threads->count && threads->items[at] != tid)
		at++;
	if (at == threads->count && at < THREADS_MAX)
		threads->items[threads->count++] = tid;
}

/* Those that ran long enough to leave a sample. */
static struct threads busy_threads(const struct evidence *evidence,
				   const struct slow_request *request, struct interval time)
{
	struct threads threads = {.items = {request->facts.detail.helper_tid}, .count = 1};
	vec_each(event, &evidence->observations)
		if (event->key >> 32 == SERIES_SAMPLES && event->stack.pid == request->stall.pid &&
		    length_of(overlap_of(event->time, time)))
			add_thread(&threads, (uint32_t)event->key);
	return threads;
}

/* The first time from now on in which a thread neither waits nor is unknown. It may be empty. */
static struct interval next_work(const struct evidence *evidence, uint32_t tid,
				 struct interval rest)
{
	struct segments all = timeline_thread(evidence->timeline, tid, rest);
	struct interval work = {rest.end_ns, rest.end_ns};
	each_segment(at, &all) {
		if (at->activity == ACTIVITY_RUNNING || at->activity == ACTIVITY_RUNNABLE)
			work = (struct interval){LESSER(work.start_ns, at->time.start_ns),
						 at->time.end_ns};
		else if (work.start_ns < rest.end_ns && length_of(work) >= BRIEF_WAIT_NS)
			break;
		else
			work = (struct interval){rest.end_ns, rest.end_ns};
	}
	return overlap_of(work, rest);
}

void claim_for_busy_threads(struct stretch *stretch, const struct slow_request *request,
			    struct interval time, const struct wait_reason *reason)
{
	struct threads threads = busy_threads(stretch->evidence, request, time);
	struct interval works[THREADS_MAX] = {0};
	while (length_of(time)) {
		size_t best = 0;
		for (size_t i = 0; i < threads.count; i++) {
			works[i] = works[i].end_ns > time.start_ns
					   ? overlap_of(works[i], time)
					   : next_work(stretch->evidence, threads.items[i], time);
			if ((COMPARE(works[i].start_ns, works[best].start_ns)
				     ?: COMPARE(works[best].end_ns, works[i].end_ns)) < 0)
				best = i;
		}
		/* The time before that thread's work goes to whatever it waited for. */
		CLAIM(stretch, .time = take_until(&time, works[best].end_ns),
		      .basis = reason ? BASIS_SOCKET_PEER : BASIS_SAME_REQUEST, .reason = reason,
		      .other_tid = threads.items[best], .use = USE_BLOCKED);
	}
}
