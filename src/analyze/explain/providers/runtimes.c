/* What a language's runtime does to its own threads: the JVM's pauses, and CPython's GIL. */
#include "known_work.h"
#include "provider.h"

/* A waiter for the GIL times out this often, unless the program has changed that. */
#define GIL_TIMEOUT_LEAST_NS (4 * NS_PER_MS)
#define GIL_TIMEOUT_MOST_NS (8 * NS_PER_MS)
#define GIL_SEARCH_NS (2 * NS_PER_S)
/* A collection is seen only at the moments at which some waiting thread's stack is copied. */
#define NOTE_REACH_NS (10 * NS_PER_MS)

static const struct cause_type cause_safepoint = {
	.name = "gc",
	.phrase = "keeping its JVM at a safepoint",
	.advice = "see what asks for that pause, with the JVM's option -Xlog:safepoint",
	.is_of_process = true};

/* Every pause of HotSpot is this thread's work, however many others help. */
static const struct thread *pausing_thread(const struct stretch *stretch)
{
	const struct thread *thread =
		state_thread(stretch->evidence->state, stretch->tid, stretch->time.start_ns);
	return stretch->depth && thread && strcmp(thread->name, "VM Thread") == 0 ? thread : NULL;
}

PROVIDER(jvm_pauses)
{
	const struct evidence *evidence = stretch->evidence;
	const struct thread *thread = pausing_thread(stretch);
	/* If its helpers were throttled, that says more than the collection does. */
	if (!thread ||
	    (segment_is_wait(stretch->segment) &&
	     evidence_first(evidence, LATENCY_RUNQ, stretch->segment->tid, stretch->time)))
		return;
	struct interval time = stall_time(stretch->stall);
	const struct note *note =
		state_note(evidence->state, (struct note_facts){NOTE_COLLECTION, thread->pid},
			   time.start_ns + length_of(time) / 2);
	if (!note || note->time_ns < time.start_ns || note->time_ns > time.end_ns + NOTE_REACH_NS)
		CLAIM(stretch, .time = stretch->time, .cause = &cause_safepoint);
	else
		CLAIM(stretch, .time = stretch->time, .cause = &cause_gc,
		      .handler = strcmp(note->text, NOTE_OF_UNKNOWN_CAUSE) ? note->text : "");
}

static bool is_gil_timeout(const struct segment *wait)
{
	return segment_may_end_by_timer(wait) && length_of(wait->time) >= GIL_TIMEOUT_LEAST_NS &&
	       length_of(wait->time) <= GIL_TIMEOUT_MOST_NS;
}

/* Whether the thread did nothing in this time but wait for the GIL in vain. */
static bool only_timed_out(const struct stretch *stretch, struct interval time)
{
	struct segments all = timeline_thread(stretch->evidence->timeline, stretch->tid, time);
	each_segment(at, &all)
		if (segment_is_wait(at) ? !is_gil_timeout(at)
					: at->activity == ACTIVITY_RUNNING &&
						  length_of(at->time) >= BRIEF_WAIT_NS)
			return false;
	return true;
}

/* The GIL's waits are too short for each to have a stack, so the nearest one speaks for them. */
PROVIDER(gil_holders)
{
	struct interval wait = stretch->segment->time;
	struct thread_stacks all = evidence_stacks(stretch->evidence, stretch->tid, 0);
	const struct thread_stack *next =
		all.first ? evidence_stacks(stretch->evidence, stretch->tid, wait.start_ns).first
			  : NULL;
	const struct thread_stack *sides[] = {next != all.end ? next : NULL,
					      next != all.first ? next - 1 : NULL};
	for (size_t i = 0; i < ARRAY_SIZE(sides); i++) {
		const struct thread_stack *seen = sides[i];
		if (!seen || !(seen->facts.flags & STACK_ON_GIL) || !seen->facts.lock_owner)
			continue;
		uint64_t seen_ns = seen->stack.time_ns;
		struct interval between =
			i ? (struct interval){seen_ns, wait.start_ns}
			  : (struct interval){wait.start_ns, seen->facts.since_ns};
		if (length_of(between) <= GIL_SEARCH_NS && only_timed_out(stretch, between)) {
			CLAIM(stretch, .time = stretch->time, .basis = BASIS_LOCK_OWNER,
			      .reason = &gil_wait, .other_tid = seen->facts.lock_owner,
			      .is_retried = true);
			return;
		}
	}
}
