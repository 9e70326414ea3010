/* Wake-ups that say who ended a wait, but not what it was for. Nobody is blamed for that time. */
#include "typical_wait.h"

/* The last piece of a long run, whose function is taken for that of the whole. */
#define LAST_WORK_NS (40 * NS_PER_MS)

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

/* Since when a thread that ran for all this time had been in the function in which it ended up. */
static uint64_t same_work_since_ns(const struct evidence *evidence, uint32_t tid,
				   struct interval time)
{
	struct interval last = {time.end_ns - LESSER(length_of(time), LAST_WORK_NS), time.end_ns};
	const char *function = site_of_run(evidence, tid, last).function;
	struct thread_stacks all = evidence_stacks(evidence, tid, time.start_ns);
	for (const struct thread_stack *at = all.first;
	     function && at != all.end && at->stack.time_ns < last.end_ns; at++)
		if (at->stack.user_frames > 1 &&
		    !has_frame_of(&at->stack, evidence->state, function))
			time.start_ns = at->stack.time_ns;
	return time.start_ns;
}

static bool are_alike(const struct evidence *evidence, uint32_t tid, const struct segment *one,
		      const struct segment *other)
{
	const char *function = site_of_wait(evidence, tid, one).function;
	const char *others = site_of_wait(evidence, tid, other).function;
	if (function && others)
		return function == others;
	return one->activity == other->activity &&
	       length_of(one->time) < 4 * GREATER(length_of(other->time), BRIEF_WAIT_NS) &&
	       length_of(other->time) < 4 * GREATER(length_of(one->time), BRIEF_WAIT_NS);
}

/* Since when a thread had been doing what it did last in this time, once or again and again. */
static uint64_t last_activity_since_ns(const struct evidence *evidence, uint32_t tid,
				       struct interval time)
{
	struct segments all = timeline_thread(evidence->timeline, tid, time);
	const struct segment *last_wait = NULL, *at = all.end;
	uint64_t work_ns = 0;
	for (; at != all.first; at--) {
		const struct segment *before = at - 1;
		if (before->activity == ACTIVITY_RUNNING)
			work_ns += length_of(overlap_of(before->time, time));
		if (before->activity == ACTIVITY_ABSENT ||
		    (last_wait && work_ns > GREATER(length_of(last_wait->time), BRIEF_WAIT_NS)))
			break;
		if (!segment_is_wait(before) ||
		    (!last_wait && length_of(before->time) < BRIEF_WAIT_NS))
			continue;
		if (last_wait ? !are_alike(evidence, tid, last_wait, before)
			      : work_ns >= BRIEF_WAIT_NS)
			break;
		last_wait = last_wait && site_of_wait(evidence, tid, last_wait).function ? last_wait
											 : before;
		work_ns = 0;
	}
	if (at != all.first)
		time.start_ns = LESSER(at[-1].time.end_ns, time.end_ns);
	return last_wait ? time.start_ns : same_work_since_ns(evidence, tid, time);
}

static bool waits_again(const struct stretch *stretch)
{
	struct segments later =
		timeline_thread(stretch->evidence->timeline, stretch->tid,
				overlap_of((struct interval){stretch->wait_end_ns, UINT64_MAX},
					   stall_time(stretch->stall)));
	for (const struct segment *at = later.first; at != later.end; at++)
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
		      .time.end_ns = last_activity_since_ns(stretch->evidence, segment->tid,
							    segment->time));
	/* An asynchronous span is known to be its last thread's business only from its last wait
	 * on. */
	if (stretch->stall->is_async && !stretch->depth && (!reason || reason->is_for_anything) &&
	    waits_again(stretch))
		CLAIM(stretch, .time = stretch->time, .cause = &cause_other_business);
}
