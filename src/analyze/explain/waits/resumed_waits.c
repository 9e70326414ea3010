#include "resumed_waits.h"

/* Between two waits, it may work for this part of the time that it has waited so far. */
#define WORK_DIVISOR 4
#define RELAYS_MAX 4
/* With the time in which the thread that hands a lock on waits for a CPU. */
#define HANDOVER_MAX_NS (50 * NS_PER_MS)

static bool may_name_waker(const struct segment *segment)
{
	return !segment->is_open && segment->tid && segment->tid != ID_UNKNOWN &&
	       (segment->context == WAKE_TASK || segment->context == WAKE_SOFTIRQ);
}

/*
 * When within this time the thread set its waker to work, itself or through others; or 0. What it
 * had waited for until then was something else, as when it turns to a second server.
 */
static uint64_t asked_ns(const struct resumption_query *query, uint32_t waker, struct interval time)
{
	for (int relay = 0; relay < RELAYS_MAX && length_of(time); relay++) {
		struct segments all = timeline_thread(query->evidence->timeline, waker, time);
		struct segment latest = {0};
		each_segment_backward(at, &all) {
			if ((!segment_is_wait(at) && at->activity != ACTIVITY_ABSENT) ||
			    !may_name_waker(at) || at->time.end_ns > time.end_ns)
				continue;
			if (at->tid == query->tid && length_of(at->time) >= BRIEF_WAIT_NS)
				return at->time.end_ns;
			latest = latest.tid ? latest : *at;
		}
		if (!latest.tid || latest.tid == query->tid)
			break;
		waker = latest.tid;
		time.end_ns = latest.time.end_ns;
	}
	return 0;
}

/*
 * A waker that has only just been woken itself, by a thread that it had asked for nothing, may have
 * queued for the same lock and handed it on. Returns when it began to wait; or 0 if it is not so.
 */
static uint64_t waker_queued_ns(const struct evidence *evidence, const struct segment *wait)
{
	uint64_t since_ns = 0, work_ns = 0, end_ns = wait->time.end_ns;
	struct segments all = timeline_thread(
		evidence->timeline, wait->tid,
		(struct interval){end_ns - LESSER(end_ns, HANDOVER_MAX_NS), end_ns});
	each_segment_backward(at, &all) {
		if (work_ns >= BRIEF_WAIT_NS)
			break;
		if (at->activity == ACTIVITY_RUNNING)
			work_ns += LESSER(at->time.end_ns, end_ns) - at->time.start_ns;
		if (!segment_is_wait(at))
			continue;
		struct resumption_query own = {.evidence = evidence, .tid = wait->tid};
		struct interval time = {at->time.start_ns -
						LESSER(at->time.start_ns, BRIEF_WAIT_NS),
					at->time.end_ns};
		if (at->context != WAKE_TASK || !may_name_waker(at) ||
		    asked_ns(&own, at->tid, time))
			break;
		since_ns = wait_place_since_ns(
			at, evidence_first(evidence, SERIES_WAITS, wait->tid, at->time));
	}
	return since_ns;
}

static bool is_same_place(const struct stack *one, const struct stack *other)
{
	return one && other && one->user_frames && one->user_frames == other->user_frames &&
	       one->kernel_frames == other->kernel_frames &&
	       memcmp(one->frames, other->frames,
		      (one->kernel_frames + (size_t)one->user_frames) * sizeof(uint64_t)) == 0;
}

/* Since when the thread had waited where it does in `next`. UINT64_MAX if nothing says. */
static uint64_t same_place_since_ns(const struct resumption_query *query,
				    const struct segment *before, const struct segment *next)
{
	const struct evidence *evidence = query->evidence;
	const struct observation *ended =
		evidence_first(evidence, SERIES_WAITS, query->tid, next->time);
	if (ended && ended->what.kind == LATENCY_SLEEP)
		return wait_place_since_ns(next, ended);
	/* A wait gets its event when it ends. */
	if (next->is_open && is_same_place(wait_stack(evidence, query->tid, next),
					   wait_stack(evidence, query->tid, before)))
		return before->time.start_ns;
	return UINT64_MAX;
}

/*
 * Takes the thread's first wait that may resume the one `before`, if there is one. It passes
 * over brief waits of which nothing is known. The first of the waits began at `since_ns`.
 */
static bool take_next_wait(const struct resumption_query *query, uint64_t since_ns,
			   const struct segment *before, struct segments *rest, struct segment *at)
{
	for (uint64_t work_ns = 0; segments_take_first(rest, at);) {
		/* Where events are missing, the last wait's own event still vouches for the place.
		 */
		if (at->activity == ACTIVITY_RUNNABLE || at->activity == ACTIVITY_UNKNOWN ||
		    segment_lacks_wakeup(at))
			continue;
		if (at->activity != ACTIVITY_RUNNING) {
			if (!segment_is_wait(at))
				break;
			if (segment_ends_by_timer(at) ||
			    same_place_since_ns(query, before, at) != UINT64_MAX)
				return true;
			if (length_of(at->time) >= BRIEF_WAIT_NS)
				break;
		}
		work_ns += length_of(at->time);
		if (work_ns > (before->time.end_ns - since_ns) / WORK_DIVISOR)
			break;
	}
	return false;
}

/* Until when the waker of this wait had, or may have had, nothing to do with the thread's waiting.
 */
static uint64_t waker_unrelated_ns(const struct resumption_query *query, const struct segment *wait,
				   uint64_t from_ns)
{
	if (!may_name_waker(wait))
		return 0;
	uint64_t queued_ns =
		wait->context == WAKE_TASK ? waker_queued_ns(query->evidence, wait) : 0;
	uint64_t ns = asked_ns(query, wait->tid, (struct interval){from_ns, wait->time.end_ns});
	return GREATER(ns, queued_ns);
}

/* Sets `last`, and the end of the time for which that is the answer. */
static void find_last(struct resumed_waits *out, const struct resumption_query *query,
		      const struct segment *first)
{
	struct segments all =
		timeline_thread(query->evidence->timeline, query->tid,
				overlap_of((struct interval){first->time.end_ns, UINT64_MAX},
					   (struct interval){0, query->horizon_ns}));
	uint64_t middle_ns = first->time.start_ns + length_of(first->time) / 2;
	for (struct segment earlier = *first, later, *before = &earlier, *at = &later;
	     take_next_wait(query, first->time.start_ns, before, &all, at); earlier = later) {
		struct wait wait = wait_describe(query->evidence, query->tid, at);
		/* What the thread waited for before this time was something else. */
		uint64_t new_ns = same_place_since_ns(query, before, at);
		/* Later waits' events know nothing of one whose wake-up is missing. */
		if (new_ns == UINT64_MAX ||
		    (segment_lacks_wakeup(first) &&
		     is_same_place(wait_stack(query->evidence, query->tid, first), wait.stack)))
			new_ns = 0;
		if (new_ns <= middle_ns && !wait.was_cut_short)
			new_ns = waker_unrelated_ns(
				query, at, (out->has_last ? &out->last : first)->time.end_ns);
		if (new_ns > middle_ns) {
			if (!out->has_last)
				out->time.end_ns = GREATER(LESSER(new_ns, before->time.end_ns),
							   first->time.end_ns);
			return;
		}
		if (wait.was_cut_short) {
			out->time.end_ns = out->has_last ? out->time.end_ns : at->time.end_ns;
			continue;
		}
		out->has_last = true;
		out->last = *at;
		out->last_wait = wait;
		out->time.end_ns = at->time.start_ns;
		if (!query->horizon_is_end)
			return;
	}
}

const struct segment *resume_wait(struct resumed_waits *known, struct resumption_query query,
				  struct segment *segment, struct wait *wait)
{
	/* A futex's wake-up brings nothing with it, so it may always have been needless. */
	query.horizon_is_end |= wait->reason == &futex_wait;
	/* Whoever wakes the waiter of a lock has just held it, even if another then takes it. */
	bool may_be_needless = query.horizon_is_end && wait->ended && wait->cause != &cause_lock;
	if (segment->activity != ACTIVITY_SLEEPING || segment->is_open ||
	    (!wait->was_cut_short && !may_be_needless && !segment_lacks_wakeup(segment)))
		return NULL;
	uint64_t end_ns = segment->time.end_ns;
	if (known->tid != query.tid || known->horizon_ns != query.horizon_ns ||
	    end_ns < known->time.start_ns || end_ns > known->time.end_ns) {
		*known = (struct resumed_waits){
			.tid = query.tid, .horizon_ns = query.horizon_ns, .time = {end_ns, end_ns}};
		find_last(known, &query, segment);
	}
	if (!known->has_last)
		return NULL;
	struct wait own = *wait;
	*wait = known->last_wait;
	wait->seen = own.seen;
	wait->socket = own.socket ? own.socket : wait->socket;
	if (own.seen.first != own.seen.end && own.reason)
		wait->reason = own.reason;
	segment->tid = known->last.tid;
	segment->cpu = known->last.cpu;
	segment->context = known->last.context;
	return &known->last;
}
