#include "blame.h"

#include "units.h"

#define CHAIN_MAX 32
#define HANDOVER_NS NS_PER_MS
/* The timers that interrupts held up all fire within this long of each other. */
#define HELD_TIMERS_NS (3 * NS_PER_MS)

/* A stretch of one segment of one link's thread. */
struct spot {
	uint32_t link, tid, depth;
	const struct segment *segment;
	struct interval time;
};

static void add_piece(struct pieces *pieces, const struct spot *spot, const struct clue *clue)
{
	uint64_t ns = length_of(spot->time);
	pieces->hull =
		(struct interval){pieces->ns ? LESSER(pieces->hull.start_ns, spot->time.start_ns)
					     : spot->time.start_ns,
				  GREATER(pieces->hull.end_ns, spot->time.end_ns)};
	pieces->ns += ns;
	if (ns > pieces->longest_ns) {
		pieces->longest_ns = ns;
		pieces->segment = *spot->segment;
		pieces->clue = clue;
	}
}

static struct share *credit(struct blame *blame, const struct spot *spot, enum cause_kind kind,
			    uint32_t culprit, const struct clue *clue)
{
	if (!length_of(spot->time))
		return NULL;
	uint64_t key = (uint64_t)spot->link << 36 | (uint64_t)kind << 32 | culprit;
	uint32_t index = idmap_get(&blame->share_by_key, key);
	if (index == NO_INDEX) {
		index = (uint32_t)blame->shares.count;
		blame->failed |= !vec_push(&blame->shares, (struct share){spot->link, spot->depth,
									  kind, culprit}) ||
				 !idmap_put(&blame->share_by_key, key, index);
	}
	struct share *share = vec_at(&blame->shares, index);
	if (share)
		add_piece(&share->pieces, spot, clue);
	return share;
}

_Static_assert(CAUSE_KIND_END <= 16, "a kind has four bits of a share's key");

static void credit_plain(struct blame *blame, const struct spot *spot, enum cause_kind kind)
{
	credit(blame, spot, kind, ID_UNKNOWN, NULL);
}

/* Takes the part before `time_ns` off the front. */
static struct spot take_until(struct spot *spot, uint64_t time_ns)
{
	struct spot front = *spot;
	front.time.end_ns = spot->time.start_ns =
		LESSER(GREATER(time_ns, spot->time.start_ns), spot->time.end_ns);
	return front;
}

static void credit_clue(struct blame *blame, const struct spot *spot, const struct clue *clue)
{
	enum latency_kind kind = clue->what.kind;
	enum cause_kind cause = kind == LATENCY_RECLAIM	 ? CAUSE_RECLAIM
				: kind == LATENCY_RUNQ	 ? CAUSE_THROTTLED
				: kind == LATENCY_IRQOFF ? CAUSE_IRQOFF
				: kind == LATENCY_PAUSE	 ? CAUSE_PAUSE
							 : CAUSE_IRQ;
	/* Whoever turned interrupts off is to blame. Whoever a handler interrupted is not. */
	credit(blame, spot, cause, cause == CAUSE_IRQOFF ? clue->what.tid : ID_UNKNOWN, clue);
	bool was_interrupted = cause == CAUSE_IRQ || cause == CAUSE_PAUSE;
	if (was_interrupted && !spot->depth && spot->segment->activity == ACTIVITY_RUNNING) {
		blame->split.running_ns -= length_of(spot->time);
		blame->split.interrupted_ns += length_of(spot->time);
	}
}

typedef void (*accountant)(struct blame *blame, const struct spot *spot);

/* Credits what the clues cover to them, and hands the rest on. */
static void overlay(struct blame *blame, struct spot spot, enum lane lane, uint32_t id,
		    accountant rest)
{
	struct clues clues = evidence_find(blame->evidence, lane, id, spot.time);
	for (const struct clue *clue = clues.first; clue != clues.end; clue++) {
		struct spot before = take_until(&spot, clue->time.start_ns),
			    within = take_until(&spot, clue->time.end_ns);
		if (length_of(before.time))
			rest(blame, &before);
		credit_clue(blame, &within, clue);
	}
	if (length_of(spot.time))
		rest(blame, &spot);
}

static void account_own_work(struct blame *blame, const struct spot *spot)
{
	credit_plain(blame, spot, CAUSE_RUNNING);
}

static void account_running(struct blame *blame, const struct spot *spot)
{
	overlay(blame, *spot, LANE_RECLAIM, spot->tid, account_own_work);
}

static void account_holders(struct blame *blame, const struct spot *whole)
{
	struct spot spot = *whole;
	struct segments holders = timeline_cpu(blame->timeline, spot.segment->cpu, spot.time);
	for (const struct segment *holder = holders.first; holder != holders.end; holder++) {
		struct spot held = take_until(&spot, holder->time.end_ns);
		/* An idle CPU was waking up, or was paused. */
		bool is_known = holder->tid && holder->tid != ID_UNKNOWN && holder->tid != spot.tid;
		struct share *share =
			credit(blame, &held, is_known ? CAUSE_PREEMPTED : CAUSE_UNKNOWN,
			       is_known ? holder->tid : ID_UNKNOWN, NULL);
		if (share)
			share->culprit_prio = holder->prio;
	}
	credit_plain(blame, &spot, CAUSE_UNKNOWN);
}

static void account_queued(struct blame *blame, const struct spot *spot)
{
	overlay(blame, *spot, LANE_INTERRUPTS, spot->segment->cpu, account_holders);
}

static void account_runnable(struct blame *blame, const struct spot *spot)
{
	if (!spot->segment->is_open) {
		overlay(blame, *spot, LANE_THROTTLING, spot->tid, account_queued);
		return;
	}
	/* Only its end would tell its CPU and its throttling, unless the recorder has looked at it.
	 */
	struct thread_stacks seen = evidence_wait_stacks(blame->evidence, spot->tid, spot->segment);
	if (seen.first == seen.end || (seen.first->facts.flags & STACK_THROTTLED)) {
		credit_plain(blame, spot, seen.first == seen.end ? CAUSE_UNKNOWN : CAUSE_THROTTLED);
		return;
	}
	struct segment segment = *spot->segment;
	segment.cpu = seen.end[-1].facts.cpu;
	account_queued(blame,
		       &(struct spot){spot->link, spot->tid, spot->depth, &segment, spot->time});
}

static void account(struct blame *blame, struct spot spot);

static bool is_on_path(const struct blame *blame, uint32_t link, uint32_t tid)
{
	for (; link != NO_INDEX; link = blame->links.items[link].parent)
		if (blame->links.items[link].tid == tid)
			return true;
	return false;
}

static void follow(struct blame *blame, const struct spot *spot, uint32_t tid,
		   const struct wait_reason *reason)
{
	if (!length_of(spot->time))
		return;
	if (is_on_path(blame, spot->link, tid) || spot->depth == CHAIN_MAX) {
		bool is_cycle = reason == &mutex_wait && spot->depth < CHAIN_MAX;
		credit(blame, spot, is_cycle ? CAUSE_DEADLOCK : CAUSE_UNKNOWN,
		       is_cycle ? tid : ID_UNKNOWN, NULL);
		return;
	}
	uint64_t key = (uint64_t)spot->link << 32 | tid;
	uint32_t index = idmap_get(&blame->link_by_key, key);
	if (index == NO_INDEX) {
		index = (uint32_t)blame->links.count;
		blame->failed |= !vec_push(&blame->links, (struct link){spot->link, tid}) ||
				 !idmap_put(&blame->link_by_key, key, index);
	}
	struct link *link = vec_at(&blame->links, index);
	if (!link)
		return;
	if (length_of(spot->time) > link->waits.longest_ns)
		link->reason = reason;
	add_piece(&link->waits, spot, NULL);
	account(blame, (struct spot){index, tid, spot->depth + 1, NULL, spot->time});
}

static bool was_signalled(const struct blame *blame, const struct spot *spot)
{
	struct clues waits =
		evidence_find(blame->evidence, LANE_WAITS, spot->tid, spot->segment->time);
	return waits.first != waits.end && (waits.first->what.flags & OCCURRENCE_SIGNALLED);
}

static bool was_woken_by_task(const struct segment *wait)
{
	return wait->activity >= ACTIVITY_SLEEPING && wait->context == WAKE_TASK && wait->tid;
}

/*
 * The mutex passed from one thread to another within this time. If the later one was waiting, its
 * own wake-up shows when. If it came by chance, there is no telling.
 */
static void follow_handover(struct blame *blame, const struct spot *spot, uint32_t before,
			    uint32_t after)
{
	struct segments then = timeline_thread(blame->timeline, after, spot->time);
	bool queued = false;
	for (const struct segment *at = then.first;
	     at != then.end && !queued && at->time.start_ns <= spot->time.start_ns + HANDOVER_NS;
	     at++)
		queued = was_woken_by_task(at);
	if (before == after || queued)
		follow(blame, spot, after, &mutex_wait);
	else
		credit_plain(blame, spot, CAUSE_LOCK);
}

/* The thread that woke a mutex's waiter may have had the mutex for only an instant. */
static bool follow_owners(struct blame *blame, struct spot spot)
{
	struct thread_stacks seen = evidence_wait_stacks(blame->evidence, spot.tid, spot.segment);
	uint32_t owner = 0;
	for (const struct thread_stack *stack = seen.first; stack != seen.end; stack++) {
		if (!stack->facts.mutex_owner)
			continue;
		struct spot part = take_until(&spot, stack->stack.time_ns);
		follow_handover(blame, &part, owner ? owner : stack->facts.mutex_owner,
				stack->facts.mutex_owner);
		owner = stack->facts.mutex_owner;
	}
	if (owner)
		follow_handover(blame, &spot, owner,
				was_woken_by_task(spot.segment) && !was_signalled(blame, &spot)
					? spot.segment->tid
					: owner);
	return owner;
}

/* A timer is late for as long as its CPU takes no interrupts. */
static void account_timer(struct blame *blame, struct spot spot)
{
	uint64_t woken_ns = spot.segment->time.end_ns;
	struct clues clues = evidence_find(
		blame->evidence, LANE_INTERRUPTS, spot.segment->cpu,
		(struct interval){woken_ns - LESSER(woken_ns, HELD_TIMERS_NS), woken_ns});
	const struct clue *clue = spot.segment->is_open || clues.first == clues.end ||
						  clues.first->what.kind == LATENCY_SOFTIRQ
					  ? NULL
					  : clues.first;
	struct spot asleep = take_until(&spot, clue ? clue->time.start_ns : UINT64_MAX);
	credit_plain(blame, &asleep, CAUSE_SLEEP);
	if (clue)
		credit_clue(blame, &spot, clue);
}

static void account_wait(struct blame *blame, const struct spot *spot)
{
	const struct segment *wait = spot->segment;
	const struct state *state = blame->evidence->state;
	if (follow_owners(blame, *spot))
		return;
	const struct wait_reason *reason = evidence_wait_reason(blame->evidence, spot->tid, wait);
	struct clues wakeups = evidence_find(blame->evidence, LANE_WAKEUPS, spot->tid, wait->time);
	const struct stack *wakeup = wakeups.first != wakeups.end ? &wakeups.first->stack : NULL;
	enum cause_kind kind = reason->kind;
	if (wait->activity == ACTIVITY_STOPPED ||
	    (wait->activity == ACTIVITY_IO && kind != CAUSE_RECLAIM))
		kind = wait->activity == ACTIVITY_IO ? CAUSE_IO : CAUSE_STOPPED;
	/* Whoever interrupts a wait with a signal is not what it was for. */
	bool was_cut_short = was_signalled(blame, spot) && !reason->expects_signals;
	if (!was_cut_short && (kind == CAUSE_WAIT || kind == CAUSE_LOCK || kind == CAUSE_NETWORK)) {
		/* For any other interrupt, the running task was only a bystander. */
		if (wait->tid &&
		    (wait->context == WAKE_TASK || (wakeup && wakeup_is_loopback(wakeup, state)))) {
			follow(blame, spot, wait->tid, reason);
			return;
		}
		enum cause_kind woken = wait->context == WAKE_TIMER ? CAUSE_SLEEP
					: wakeup		    ? wakeup_cause(wakeup, state)
								    : CAUSE_WAIT;
		/* The time limit of a wait for a lock or a peer does not make it a sleep. */
		if (kind == CAUSE_WAIT)
			kind = woken;
	}
	if (kind == CAUSE_SLEEP)
		account_timer(blame, *spot);
	else
		credit_plain(blame, spot, kind);
}

static void account_segment(struct blame *blame, const struct spot *spot)
{
	struct split *split = &blame->split;
	enum activity activity = spot->segment->activity;
	uint64_t *own_ns = activity == ACTIVITY_RUNNING	   ? &split->running_ns
			   : activity == ACTIVITY_RUNNABLE ? &split->runnable_ns
			   : activity >= ACTIVITY_SLEEPING ? &split->blocked_ns
							   : &split->unknown_ns;
	if (!spot->depth)
		*own_ns += length_of(spot->time);
	if (activity == ACTIVITY_RUNNING)
		overlay(blame, *spot, LANE_INTERRUPTS, spot->segment->cpu, account_running);
	else if (activity == ACTIVITY_RUNNABLE)
		account_runnable(blame, spot);
	else if (activity >= ACTIVITY_SLEEPING)
		overlay(blame, *spot, LANE_RECLAIM, spot->tid, account_wait);
	else if (activity == ACTIVITY_ABSENT && spot->depth && spot->segment->tid != ID_UNKNOWN)
		follow(blame, spot, spot->segment->tid, NULL); /* it was still to be created */
	else
		credit_plain(blame, spot, CAUSE_UNKNOWN);
}

/* A thread without any event in the history has been waiting, or running, throughout. */
static struct segment silent_segment(const struct blame *blame, uint32_t tid)
{
	struct segment segment = {blame->history, ID_UNKNOWN, ID_UNKNOWN, .is_open = true};
	struct thread_stacks seen = evidence_wait_stacks(blame->evidence, tid, &segment);
	struct clues samples = evidence_find(blame->evidence, LANE_SAMPLES, tid, blame->history);
	if (samples.first != samples.end) {
		segment.activity = ACTIVITY_RUNNING;
		segment.cpu = samples.first->cpu;
	} else if (seen.first != seen.end &&
		   seen.first->facts.since_ns <= blame->history.start_ns) {
		segment.activity = seen.first->facts.flags & STACK_RUNNABLE ? ACTIVITY_RUNNABLE
									    : ACTIVITY_SLEEPING;
	}
	return segment;
}

static void account(struct blame *blame, struct spot spot)
{
	struct segments segments = timeline_thread(blame->timeline, spot.tid, spot.time);
	struct segment silent;
	if (segments.first == segments.end && length_of(spot.time)) {
		silent = silent_segment(blame, spot.tid);
		segments = (struct segments){&silent, &silent + 1};
	}
	for (spot.segment = segments.first; spot.segment != segments.end; spot.segment++) {
		struct spot part = take_until(&spot, spot.segment->time.end_ns);
		account_segment(blame, &part);
	}
}

bool blame_thread(struct blame *blame, uint32_t tid, struct interval time)
{
	if (!vec_push(&blame->links, (struct link){NO_INDEX, tid, {length_of(time)}}))
		return false;
	struct spot spot = {0, tid, 0, &(struct segment){.cpu = ID_UNKNOWN}, time};
	struct spot before = take_until(&spot, blame->history.start_ns),
		    known = take_until(&spot, tid == ID_UNKNOWN ? 0 : blame->history.end_ns);
	credit_plain(blame, &before, CAUSE_NO_HISTORY);
	credit_plain(blame, &spot, CAUSE_UNKNOWN);
	blame->split.unknown_ns = length_of(before.time) + length_of(spot.time);
	account(blame, known);
	return !blame->failed;
}

void blame_clear(struct blame *blame)
{
	vec_clear(&blame->links);
	vec_clear(&blame->shares);
	idmap_clear(&blame->link_by_key);
	idmap_clear(&blame->share_by_key);
}
