#include "waits.h"

#include "arch.h"
#include "stack_search.h"

#define DNS_PORT 53

static const struct cause_type *interrupt_cause(const struct stack *stack,
						const struct state *state)
{
	/* Only the innermost frames count, since the rest may be those of what was interrupted. */
	struct stack own = *stack;
	struct frame frame;
	for (size_t i = 0; i < own.kernel_frames && stack_frame(stack, state, i, &frame); i++)
		if (frame.symbol && (strstr(frame.symbol->name, "irq_exit") ||
				     is_interrupt_entry(frame.symbol->name)))
			own.kernel_frames = (uint8_t)i;
	if (has_kernel_function(&own, state,
				ANY_OF("hrtimer_wakeup", "process_timeout", "timerfd_tmrproc",
				       "it_real_fn", "posix_timer_fn")))
		return &cause_sleep;
	if (has_kernel_function(&own, state, ANY_OF("net_rx_action", "tcp_", "sock_def_")))
		return &cause_network;
	return has_kernel_function(&own, state, ANY_OF("bio_endio", "blk_")) ? &cause_io
									     : &cause_wait;
}

bool wait_ended_by_loopback(const struct wait *wait, const struct state *state)
{
	const struct stack *stack = wait->interrupt ? &wait->interrupt->stack : NULL;
	return stack && has_kernel_function(stack, state, ANY_OF("process_backlog")) &&
	       has_kernel_function(stack, state, ANY_OF("dev_queue_xmit")) &&
	       !has_kernel_function(stack, state, ANY_OF("irq_exit"));
}

/* An unwound stack has the program's frames too, and the event has only the kernel's. */
static const struct stack *fullest(struct thread_stacks seen, const struct observation *ended)
{
	for (const struct thread_stack *at = seen.first; at != seen.end; at++)
		if (at->stack.user_frames > 1 || at + 1 == seen.end)
			return &at->stack;
	return ended ? &ended->stack : NULL;
}

const struct stack *wait_stack(const struct evidence *evidence, uint32_t tid,
			       const struct segment *segment)
{
	return fullest(evidence_wait_stacks(evidence, tid, segment),
		       evidence_first(evidence, SERIES_WAITS, tid, segment->time));
}

static const struct wait_reason *reason_of(const struct evidence *evidence, uint32_t tid,
					   const struct segment *segment, const struct wait *wait)
{
	const struct stack_facts *seen =
		wait->seen.first != wait->seen.end ? &wait->seen.first->facts : NULL;
	if (seen && seen->lock_owner)
		return owned_lock_reason(wait->seen.first, evidence->state);
	if (wait->socket && wait->socket->peer.port == DNS_PORT)
		return &dns_wait;
	const struct wait_reason *reason =
		wait->stack ? wait_reason(wait->stack, evidence->state) : NULL;
	if (wait->socket && reason == &poll_wait)
		return &network_wait;
	/* A lock that is taken while reclaiming memory is a part of that work. */
	if (reason && reason->cause == &cause_reclaim)
		return reason;
	const struct observation *lock = evidence_first(evidence, LATENCY_LOCK, tid, segment->time);
	if (lock)
		return kernel_lock_reason(observed_function(evidence, lock));
	return seen && (seen->flags & STACK_ON_LOCK)
		       ? kernel_lock_reason(innermost_kernel_function(wait->stack, evidence->state))
		       : reason;
}

struct wait wait_describe(const struct evidence *evidence, uint32_t tid,
			  const struct segment *segment)
{
	const struct observation *ended =
		evidence_first(evidence, SERIES_WAITS, tid, segment->time);
	struct wait wait = {
		.seen = evidence_wait_stacks(evidence, tid, segment),
		.ended = ended,
		.interrupt = evidence_first(evidence, LATENCY_WAKEUP, tid, segment->time),
		.was_signalled = ended && (ended->what.flags & OCCURRENCE_SIGNALLED),
	};
	wait.stack = fullest(wait.seen, ended);
	for (const struct thread_stack *at = wait.seen.first; at != wait.seen.end; at++) {
		wait.socket = !wait.socket && at->socket.peer.family ? &at->socket : wait.socket;
		wait.file = wait.file ? wait.file : at->file;
	}
	const struct wait_reason *reason = wait.reason = reason_of(evidence, tid, segment, &wait);
	wait.cause = reason ? reason->cause : &cause_wait;
	bool was_interrupted = wait.was_signalled && !(reason && reason->expects_signals);
	if (segment->activity == ACTIVITY_STOPPED)
		wait.cause = &cause_stopped;
	else if (segment->activity == ACTIVITY_IO && wait.cause != &cause_reclaim)
		wait.cause = &cause_io;
	else /* Whoever cuts a wait short with a signal is not what it was for. */
		wait.trusts_waker = (!reason || reason->has_other_side) && !was_interrupted;
	const struct cause_type *ending =
		segment_ends_by_timer(segment) ? &cause_sleep
		: wait.interrupt ? interrupt_cause(&wait.interrupt->stack, evidence->state)
				 : &cause_wait;
	wait.was_cut_short = was_interrupted || ending == &cause_sleep;
	/* A wait for a lock or the network stays one even if its time limit ends it. */
	if (wait.trusts_waker && wait.cause == &cause_wait)
		wait.cause = ending;
	return wait;
}

uint64_t wait_place_since_ns(const struct segment *wait, const struct observation *ended)
{
	bool knows = ended && ended->what.kind == LATENCY_SLEEP;
	return wait->time.start_ns - (knows ? LESSER(ended->what.key, wait->time.start_ns) : 0);
}
