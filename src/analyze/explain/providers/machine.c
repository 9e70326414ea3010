/* A stall of a CPU or a device is its own cause. Its task was on the CPU, or sent the request. */
#include "provider.h"

static const struct claim claims_by_kind[LATENCY_KIND_END] = {
	[LATENCY_IO] = {.cause = &cause_io, .use = USE_BLOCKED},
	[LATENCY_IRQ] = {.cause = &cause_irq, .use = USE_INTERRUPTED},
	[LATENCY_SOFTIRQ] = {.cause = &cause_irq, .use = USE_INTERRUPTED},
	[LATENCY_IRQOFF] = {.cause = &cause_irqoff, .use = USE_RUNNING},
	[LATENCY_PREEMPTOFF] = {.cause = &cause_running, .use = USE_RUNNING},
};

PROVIDER(machine_stalls)
{
	const struct evidence *evidence = stretch->evidence;
	const struct stall *stall = stretch->stall;
	struct claim claim = claims_by_kind[stall->kind];
	claim.time = stretch->time;
	claim.other_tid = stall->tid;
	struct segments then = timeline_thread(evidence->timeline, stall->tid, stretch->time);
	struct segment last;
	if (stall->kind == LATENCY_IO && segments_take_last(&then, &last) &&
	    last.activity == ACTIVITY_IO)
		claim.stack = wait_stack(evidence, stall->tid, &last);
	/* A request's event is of no help, since it is written by whatever CPU completed it. */
	vec_each(event, &evidence->observations) {
		if (stall->kind == LATENCY_IO || event->what.kind != stall->kind ||
		    event->what.tid != stall->tid || event->what.duration_ns != stall->duration_ns)
			continue;
		claim.event = event;
		claim.stack = &event->stack;
		claim.handler = event->what.name;
		claim.function =
			claim.cause == &cause_irq ? NULL : observed_function(evidence, event);
	}
	if (claim.cause)
		stretch->take(stretch, &claim);
}
