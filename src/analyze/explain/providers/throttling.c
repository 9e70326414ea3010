/* A runnable thread that its cgroup's CPU limit holds back. */
#include "provider.h"

static const struct cause_type cause_throttled = {
	.name = "throttled",
	.phrase = "throttled by its cgroup's CPU limit",
	.advice = "raise the CPU limit of {root}, which is its cgroup's cpu.max",
};

/* The key of a wait for a CPU is its throttled time in all, which usually comes first. */
static void keep_throttled_part(struct observation *event)
{
	if (event->what.kind == LATENCY_RUNQ)
		event->time.end_ns =
			event->time.start_ns + LESSER(event->what.key, event->what.duration_ns);
}

PROVIDER(throttling, .file = keep_throttled_part)
{
	const struct evidence *evidence = stretch->evidence;
	if (!stretch->segment->is_open) {
		struct observations all =
			evidence_find(evidence, LATENCY_RUNQ, stretch->tid, stretch->time);
		for (const struct observation *event = all.first; event != all.end; event++)
			CLAIM(stretch, .time = event->time, .cause = &cause_throttled);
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
