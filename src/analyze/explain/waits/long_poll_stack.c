#include "long_poll_stack.h"

static bool names_sleep_or_lock(const struct stack *stack, const struct state *state)
{
	struct frame_walk walk = frame_walk_from(stack, state, stack->kernel_frames);
	for (const struct frame *frame; (frame = frame_next(&walk));)
		if (frame->function && (strcasestr(frame->function, "sleep") ||
					strcasestr(frame->function, "rwlock") ||
					strcasestr(frame->function, "Monitor::enter")))
			return true;
	return false;
}

const struct stack *long_poll_stack(const struct evidence *evidence,
				    const struct slow_request *request)
{
	const struct request_detail *detail = &request->facts.detail;
	if (!(detail->flags & REQUEST_IN_FUTEX) ||
	    (detail->outcome == REQUEST_ANSWERED && !(detail->flags & REQUEST_WOKEN_IDLY)))
		return NULL;
	uint32_t tid = detail->helper_tid ? detail->helper_tid : request->stall.tid;
	struct interval time = {detail->read_ns, stall_time(&request->stall).end_ns};
	struct thread_stacks stacks = evidence_stacks(evidence, tid, time.start_ns);
	const struct stack *found = NULL;
	for (const struct thread_stack *at = stacks.first;
	     at != stacks.end && at->facts.since_ns < time.end_ns; at++) {
		if (at->facts.since_ns < time.start_ns || !at->stack.user_frames)
			continue;
		if (at->facts.lock_owner || names_sleep_or_lock(&at->stack, evidence->state))
			return NULL;
		found = found ? found : &at->stack;
	}
	return found;
}
