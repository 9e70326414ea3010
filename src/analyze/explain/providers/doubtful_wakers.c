/* Wake-ups that say who ended a wait, but not what it was for. Nobody is blamed for that time. */
#include "typical_wait.h"

/* An earlier wait without a stack is another kind if it is this many times as long. */
#define LONGER_WAIT_FACTOR 3

#define DOUBTFUL(text)                                                    \
	.phrase = "waiting for something that is not known, since " text, \
	.detailed_phrase = "waiting for {detail}, but for whom is not known, since " text
static const struct cause_type cause_earlier_readers = {
	.name = "lock",
	DOUBTFUL("the reader that left it last may have come late"),
	.advice = "look at which readers keep the lock of {function} for long"};
static const struct cause_type cause_other_business = {
	.name = "wait",
	DOUBTFUL("that thread had other things to wait for too"),
	.advice = "put spans around the steps of that work, each within one thread"};

static bool has_frame_of(const struct stack *stack, const struct state *state, const char *function)
{
	struct frame_walk walk = frame_walk_from(stack, state, stack->kernel_frames);
	for (const struct frame *frame; (frame = frame_next(&walk));)
		if (frame->function == function)
			return true;
	return false;
}

/* Since when a thread that ran for all this time had been out of the function that took most. */
static uint64_t same_work_since_ns(const struct evidence *evidence, uint32_t tid,
				   struct interval time)
{
	const char *function = site_of_run(evidence, tid, time).function;
	struct thread_stacks all = evidence_stacks(evidence, tid, time.start_ns);
	uint64_t within_ns = 0;
	bool has_left = false;
	for (const struct thread_stack *at = all.first;
	     function && at != all.end && at->stack.time_ns < time.end_ns; at++) {
		if (at->stack.user_frames < 2)
			continue;
		has_left = !has_frame_of(&at->stack, evidence->state, function);
		within_ns = has_left ? within_ns : at->stack.time_ns;
	}
	return has_left ? GREATER(within_ns, time.start_ns) : time.start_ns;
}

/* What a thread waited for last, as far as that is known from the waits that were like it. */
struct last_waits {
	uint64_t ns; /* the longest; 0 until there is one */
	uint64_t place_since_ns;
	const char *function;
};

static bool is_like(const struct last_waits *last, const struct segment *wait, const char *function)
{
	uint64_t ns = length_of(wait->time);
	if (function && last->function)
		return function == last->function;
	return wait->time.end_ns > last->place_since_ns || ns < LONGER_WAIT_FACTOR * last->ns;
}

/* Since when a thread had been doing what it did last in this time, once or again and again. */
static uint64_t last_activity_since_ns(const struct evidence *evidence, uint32_t tid,
				       struct interval time)
{
	struct segments all = timeline_thread(evidence->timeline, tid, time);
	struct last_waits last = {.place_since_ns = UINT64_MAX};
	for (uint64_t work_ns = 0; all.count; segments_take_last(&all, &(struct segment){0})) {
		struct segment copy = segment_at(&all, all.count - 1), *before = &copy;
		uint64_t ns = length_of(overlap_of(before->time, time));
		work_ns += before->activity == ACTIVITY_RUNNING ? ns : 0;
		if (before->activity == ACTIVITY_ABSENT || (last.ns && work_ns > last.ns))
			break;
		if (!segment_is_wait(before))
			continue;
		const char *function = site_of_wait(evidence, tid, before).function;
		uint64_t since_ns = wait_place_since_ns(
			before, evidence_first(evidence, SERIES_WAITS, tid, before->time));
		if (!last.ns && before->time.end_ns - since_ns < BRIEF_WAIT_NS)
			continue;
		if (last.ns ? !is_like(&last, before, function) : work_ns >= BRIEF_WAIT_NS)
			break;
		last = (struct last_waits){.ns = GREATER(last.ns, GREATER(ns, BRIEF_WAIT_NS)),
					   .place_since_ns = LESSER(last.place_since_ns, since_ns),
					   .function = last.function ? last.function : function};
		work_ns = 0;
	}
	if (all.count)
		time.start_ns = LESSER(all.end_ns, time.end_ns);
	return last.ns ? time.start_ns : same_work_since_ns(evidence, tid, time);
}

static bool waits_again(const struct stretch *stretch)
{
	struct segments later =
		timeline_thread(stretch->evidence->timeline, stretch->tid,
				overlap_of((struct interval){stretch->wait_end_ns, UINT64_MAX},
					   stall_time(stretch->stall)));
	each_segment(at, &later)
		if (at->activity == ACTIVITY_SLEEPING && !segment_ends_by_timer(at))
			return true;
	return false;
}

PROVIDER(doubtful_wakers)
{
	const struct segment *segment = stretch->segment;
	const struct wait_reason *reason = stretch->wait.reason;
	if (segment->is_open || segment_ends_by_timer(segment))
		return;
	/* A writer would have been named as the lock's owner. */
	if (reason == &rwlock_wait && segment->context == WAKE_TASK)
		CLAIM(stretch, .cause = &cause_earlier_readers,
		      .time.end_ns = last_activity_since_ns(
			      stretch->evidence, segment->tid,
			      (struct interval){segment->time.start_ns, stretch->wait_end_ns}));
	/* An asynchronous span is known to be its last thread's business only from its last wait
	 * on. */
	if (stretch->stall->is_async && !stretch->depth && (!reason || reason->is_for_anything) &&
	    waits_again(stretch))
		CLAIM(stretch, .time = stretch->time, .cause = &cause_other_business);
}
