/* What the scheduler's history shows of a thread that is not waiting for any event. */
#include "provider.h"

#define REAL_TIME_PRIO_END 100

static const struct cause_type cause_preempted = {
	.name = "preempted",
	.phrase = "kept off CPU {cpu} by {other}",
	.advice = "lower the priority of {root}, keep it on other CPUs, or add CPUs",
	.other_role = OTHER_HAS_THE_CPU,
};

static const struct cause_type cause_condensed = {
	.name = "condensed",
	.phrase = "in waits that were too many and too brief to be kept",
	.advice = "give the recorder more --memory, and wait for the next stall",
	.fixed_detail = "too little history",
	.lacks_memory = true,
	.is_unknown = true};

PROVIDER(missing_history)
{
	CLAIM(stretch, .time.end_ns = stretch->evidence->history.start_ns,
	      .cause = &cause_no_history);
	if (stretch->segment->is_merged)
		CLAIM(stretch, .time = stretch->time, .cause = &cause_condensed);
}

PROVIDER(own_work)
{
	CLAIM(stretch, .time = stretch->time, .cause = &cause_running);
}

PROVIDER(cpu_holders)
{
	struct segments holders =
		timeline_cpu(stretch->evidence->timeline, stretch->segment->cpu, stretch->time);
	each_segment(holder, &holders) {
		/* An idle CPU was waking up or was paused, and there is no telling which. */
		if (!holder->tid || holder->tid == ID_UNKNOWN || holder->tid == stretch->tid)
			CLAIM(stretch, .time = holder->time, .cause = &cause_unknown);
		else
			CLAIM(stretch, .time = holder->time, .cause = &cause_preempted,
			      .other_tid = holder->tid,
			      .other_is_real_time = holder->prio < REAL_TIME_PRIO_END);
	}
}

/* Whoever waits for a thread that does not exist yet waits for the one that will create it. */
PROVIDER(creators)
{
	if ((stretch->depth || stretch->request) && stretch->segment->tid != ID_UNKNOWN)
		CLAIM(stretch, .time = stretch->time, .basis = BASIS_CREATOR,
		      .other_tid = stretch->segment->tid);
}
