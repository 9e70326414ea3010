/* A runnable thread that its cgroup's CPU limit holds back. */
#include "cause_tree.h"

/* A thread is named from this part of what its cgroup used. */
#define SPENDER_DIVISOR 10

static bool is_same_limit(const struct observation *event, const struct observation *limit)
{
	return event->what.kind == LATENCY_THROTTLE && event->what.key == limit->what.key;
}

static uint64_t running_ns(const struct evidence *evidence, uint32_t tid, struct interval time)
{
	struct segments all = timeline_thread(evidence->timeline, tid, time);
	uint64_t ns = 0;
	each_segment(at, &all)
		ns += at->activity == ACTIVITY_RUNNING ? length_of(overlap_of(at->time, time)) : 0;
	return ns;
}

/* The cgroup's processes are known by their throttled threads, and their other threads by samples.
 */
static void find_spender(struct cause_limit *out, const struct cause_scene *scene,
			 const struct observation *limit, struct interval time)
{
	const struct evidence *evidence = scene->evidence;
	AUTO_VALUE(idmap_clear) struct idmap pids = {0};
	AUTO_VALUE(idmap_clear) struct idmap tids = {0};
	vec_each(event, &evidence->observations)
		if (is_same_limit(event, limit) && length_of(overlap_of(event->time, time)))
			idmap_mark(&pids, event->what.pid);
	uint32_t spender = ID_UNKNOWN;
	vec_each(event, &evidence->observations) {
		uint32_t tid = (uint32_t)event->key;
		bool is_sample = event->key == series_key(SERIES_SAMPLES, tid);
		if (!(is_sample || is_same_limit(event, limit)) ||
		    idmap_get(&pids, event->stack.pid) == NO_INDEX || !idmap_mark(&tids, tid))
			continue;
		uint64_t ns = running_ns(evidence, tid, time);
		out->spent_ns += ns;
		spender = ns > out->spender_ns ? tid : spender;
		out->spender_ns = GREATER(ns, out->spender_ns);
	}
	/* The rest may have gone to processes that are outside the scope, or have ended. */
	out->spent_ns = GREATER(out->spent_ns, out->quota_ns);
	if (out->spender_ns < out->spent_ns / SPENDER_DIVISOR) {
		spender = ID_UNKNOWN;
		out->spender_ns = 0;
	}
	out->spender = actor_at(scene->pool, evidence->state, spender, time.end_ns - 1);
	actor_locate(&out->spender, scene->pool, evidence->state,
		     site_of_run(evidence, spender, time));
}

static void add_limit(struct cause *cause, const struct cause_scene *scene)
{
	struct interval time = scene->share->hull;
	const struct observation *event =
		evidence_first(scene->evidence, LATENCY_THROTTLE, cause->actor.tid, time);
	if (!event)
		return;
	struct cause_limit *limit = &cause->limit;
	limit->cgroup = pool_text(scene->pool, event->what.name);
	limit->quota_ns = event->what.key % (1U << QUOTA_BITS) * NS_PER_US;
	limit->period_ns = (event->what.key >> QUOTA_BITS) % (1U << PERIOD_BITS) * NS_PER_US;
	time.start_ns -= LESSER(time.start_ns, LESSER(limit->period_ns, STALL_LEAD_NS));
	find_spender(limit, scene, event, time);
}

static const struct cause_type cause_throttled = {
	.name = "throttled",
	.phrase = "throttled by its cgroup's CPU limit",
	.advice = "raise the CPU limit of {container}, which is its cgroup's cpu.max",
	.complete = add_limit,
	.is_of_process = true,
};

/* The key of a wait for a CPU is its throttled time in all, which usually comes first. */
static void keep_throttled_part(struct observation *event)
{
	if (event->what.kind == LATENCY_RUNQ)
		event->time.end_ns =
			event->time.start_ns + LESSER(event->what.key, event->what.duration_ns);
}

/* A wait whose last switch is missing gets its event only when the thread leaves the CPU again. */
static bool is_event_still_to_come(const struct stretch *stretch)
{
	struct segment next;
	struct segments later =
		timeline_thread(stretch->evidence->timeline, stretch->tid,
				(struct interval){stretch->segment->time.end_ns, UINT64_MAX});
	return segments_take_first(&later, &next) && next.activity == ACTIVITY_UNKNOWN &&
	       segments_take_first(&later, &next) && next.activity == ACTIVITY_RUNNING &&
	       next.is_open;
}

PROVIDER(throttling, .file = keep_throttled_part)
{
	const struct evidence *evidence = stretch->evidence;
	if (!stretch->segment->is_open) {
		struct observations all =
			evidence_find(evidence, LATENCY_RUNQ, stretch->tid, stretch->time);
		for (const struct observation *event = all.first; event != all.end; event++)
			CLAIM(stretch, .time = event->time, .cause = &cause_throttled);
		if (is_event_still_to_come(stretch))
			CLAIM(stretch, .time = stretch->time, .cause = &cause_unknown);
		return;
	}
	/* A wait that has not ended has no event. Unless the recorder has looked at the thread, it
	 * may be throttled, and so no thread on its CPU can be blamed either. */
	struct thread_stacks seen = evidence_wait_stacks(evidence, stretch->tid, stretch->segment);
	if (seen.first == seen.end)
		CLAIM(stretch, .time = stretch->time, .cause = &cause_unknown);
	else if (seen.first->facts.flags & STACK_THROTTLED)
		CLAIM(stretch, .time = stretch->time, .cause = &cause_throttled);
}
