/*
 * The owners of a pthread mutex, as the recorder read them from it during a wait. They are better
 * evidence than the waiter's wake-up, which may come from one that had it for only an instant.
 */
#include "provider.h"

#define HANDOVER_NS NS_PER_MS

static bool was_woken_by_task(const struct segment *segment)
{
	return segment_is_wait(segment) && segment->context == WAKE_TASK && segment->tid;
}

/*
 * The mutex was one thread's at the start of this time, and another's or the same one's at its end.
 * If the later owner was waiting for it, then its wait is followed back to the earlier owner. If it
 * came by chance, there is no telling when it took over.
 */
static void claim_handover(struct stretch *stretch, struct interval time, uint32_t before,
			   uint32_t after)
{
	struct segments then = timeline_thread(stretch->evidence->timeline, after, time);
	bool is_known = before == after;
	for (const struct segment *at = then.first;
	     at != then.end && !is_known && at->time.start_ns <= time.start_ns + HANDOVER_NS; at++)
		is_known = was_woken_by_task(at);
	if (is_known)
		CLAIM(stretch, .time = time, .basis = BASIS_LOCK_OWNER, .reason = &mutex_wait,
		      .other_tid = after);
	else
		CLAIM(stretch, .time = time, .cause = &cause_lock);
}

PROVIDER(mutex_owners)
{
	const struct wait *wait = &stretch->wait;
	struct interval rest = stretch->time;
	uint32_t owner = 0;
	for (const struct thread_stack *seen = wait->seen.first; seen != wait->seen.end; seen++) {
		uint32_t next = seen->facts.mutex_owner;
		if (!next)
			continue;
		claim_handover(stretch, take_until(&rest, seen->stack.time_ns),
			       owner ? owner : next, next);
		owner = next;
	}
	bool was_unlocked = was_woken_by_task(stretch->segment) && !wait->was_signalled;
	if (owner)
		claim_handover(stretch, rest, owner, was_unlocked ? stretch->segment->tid : owner);
}
