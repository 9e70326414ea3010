/*
 * The owners of a lock, as the recorder read them from it during a wait. They are better
 * evidence than the waiter's wake-up, which may come from one that had it for only an instant.
 */
#include "provider.h"

#define HANDOVER_NS NS_PER_MS
/* A thread that retries a lock works for at most this part of the time between its attempts. */
#define RETRY_WORK_DIVISOR 4

#define RETRY_ADVICE "have {function} wait for the lock instead, and see why that is held so long"
static const struct cause_type cause_refused = {
	.name = "lock",
	.phrase = "retrying a file lock whose holder is not known",
	.advice = RETRY_ADVICE};
static const struct cause_type cause_refused_by_process = {
	.name = "lock",
	.phrase = "retrying a file lock that the process of {other} holds",
	.advice = RETRY_ADVICE};
static const struct wait_reason retried_lock = {.name = "retried_file_lock",
						.what = "a file lock",
						.cause = &cause_lock,
						.link = "kept retrying a file lock held by"};

static bool was_woken_by_task(const struct segment *segment)
{
	return segment_is_wait(segment) && segment->context == WAKE_TASK && segment->tid;
}

/*
 * The lock was one thread's at the start of this time, and another's or the same one's at its end.
 * If the later owner was waiting for it, then its wait is followed back to the earlier owner. If it
 * came by chance, there is no telling when it took over.
 */
static void claim_handover(struct stretch *stretch, struct interval time, uint32_t before,
			   uint32_t after)
{
	struct segments then = timeline_thread(stretch->evidence->timeline, after, time);
	bool is_known = before == after;
	for (struct segment at; !is_known && segments_take_first(&then, &at) &&
				at.time.start_ns <= time.start_ns + HANDOVER_NS;)
		is_known = was_woken_by_task(&at);
	if (is_known)
		CLAIM(stretch, .time = time, .basis = BASIS_LOCK_OWNER,
		      .reason = stretch->wait.reason, .other_tid = after);
	else
		CLAIM(stretch, .time = time, .cause = &cause_lock);
}

PROVIDER(lock_owners)
{
	const struct wait *wait = &stretch->wait;
	struct interval rest = stretch->time;
	uint32_t owner = 0;
	/* The kernel wakes the waiter of a file lock when just that lock goes, whoever has it now.
	 */
	if (wait->reason == &file_lock_wait && was_woken_by_task(stretch->segment) &&
	    wait->trusts_waker)
		return;
	for (const struct thread_stack *seen = wait->seen.first; seen != wait->seen.end; seen++) {
		uint32_t next = seen->facts.lock_owner;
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

/* One that tries a lock in passing, and goes on without it, does more than sleep in between. */
static bool only_sleeps(const struct stretch *stretch, struct interval time)
{
	struct segments all = timeline_thread(stretch->evidence->timeline, stretch->tid, time);
	uint64_t work_ns = 0;
	each_segment(at, &all) {
		if (segment_is_wait(at) && !segment_may_end_by_timer(at))
			return false;
		if (at->activity == ACTIVITY_RUNNING)
			work_ns += length_of(overlap_of(at->time, time));
	}
	return work_ns <= length_of(time) / RETRY_WORK_DIVISOR;
}

/* The sleeps between two refusals of a file lock are for whoever held it at both. */
PROVIDER(refused_locks)
{
	const struct observation *retry = evidence_first(stretch->evidence, LATENCY_RETRY,
							 stretch->tid, stretch->segment->time);
	if (!retry || !only_sleeps(stretch, retry->time))
		return;
	uint32_t holder = retry->what.key % TID_LIMIT;
	if (retry->what.key & HOLDER_IS_PROCESS)
		CLAIM(stretch, .time = stretch->time, .other_tid = holder, .reason = &retried_lock,
		      .cause = holder ? &cause_refused_by_process : &cause_refused);
	else
		CLAIM(stretch, .time = stretch->time, .basis = BASIS_LOCK_OWNER,
		      .reason = &retried_lock, .other_tid = holder, .is_retried = true);
}
