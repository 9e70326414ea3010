/* Time in which a CPU did no thread's work, or took no interrupts, and the timers that it delayed.
 */
#include "provider.h"

/* These kinds can lie within one another, so each CPU has one series of them all. */
#define SERIES_INTERRUPTS LATENCY_IRQ
/* The timers that were held up together all fire within this long of each other. */
#define HELD_TIMERS_NS (3 * NS_PER_MS)
/* Recording a delay is part of the same interrupt, and in a virtual machine can take this long. */
#define RECORDING_LAG_MAX_NS (50 * NS_PER_MS)

static const struct cause_type cause_pause = {
	.name = "pause",
	.phrase = "on a CPU that the hypervisor or the firmware had paused",
	.advice =
		"ask whoever runs the host about that time, since nothing on this machine is to blame",
	.fixed_detail = "a paused CPU",
	.is_unknown = true,
	.is_external = true,
};

static void file_by_cpu(struct observation *event)
{
	enum latency_kind kind = event->what.kind;
	if (kind == LATENCY_IRQ || kind == LATENCY_SOFTIRQ || kind == LATENCY_IRQOFF ||
	    kind == LATENCY_PAUSE)
		event->key = series_key(SERIES_INTERRUPTS, event->cpu);
}

static void claim_event(struct stretch *stretch, const struct observation *event,
			struct interval time)
{
	/* Whoever turned interrupts off is to blame. Whoever a handler interrupted is not. */
	if (event->what.kind == LATENCY_IRQOFF)
		CLAIM(stretch, .time = time, .cause = &cause_irqoff, .other_tid = event->what.tid,
		      .event = event, .function = observed_function(stretch->evidence, event),
		      .stack = &event->stack);
	else
		CLAIM(stretch, .time = time,
		      .cause = event->what.kind == LATENCY_PAUSE ? &cause_pause : &cause_irq,
		      .use = stretch->segment->activity == ACTIVITY_RUNNING ? USE_INTERRUPTED
									    : USE_AS_SCHEDULED,
		      .event = event, .handler = event->what.name);
}

PROVIDER(interrupts, .file = file_by_cpu)
{
	struct observations all = evidence_find(stretch->evidence, SERIES_INTERRUPTS,
						stretch->segment->cpu, stretch->time);
	for (const struct observation *event = all.first; event != all.end; event++)
		claim_event(stretch, event, event->time);
}

/* When the timer that ended a wait was due. Only a soft timer's lateness is recorded. */
static uint64_t timer_due_ns(const struct stretch *stretch)
{
	const struct segment *wait = stretch->segment;
	const struct observation *wakeup = stretch->wait.interrupt;
	uint64_t late_ns = wait->context == WAKE_SOFT_TIMER && wakeup ? wakeup->what.key : 0;
	return wait->time.end_ns - LESSER(late_ns, length_of(wait->time));
}

/*
 * When an interrupt took notice of the timer that ended a wait. Usually that interrupt is the
 * wake-up. Under PREEMPT_RT it only wakes a thread that runs the timers, and that may be held up.
 */
static uint64_t timer_noticed_ns(const struct stretch *stretch, uint64_t due_ns)
{
	const struct segment *wait = stretch->segment;
	uint64_t noticed_ns = due_ns;
	struct segments runner = timeline_thread(stretch->evidence->timeline, wait->tid,
						 (struct interval){noticed_ns, wait->time.end_ns});
	each_segment(at, &runner)
		if (at->activity == ACTIVITY_SLEEPING)
			noticed_ns = LESSER(at->time.end_ns, wait->time.end_ns);
	return noticed_ns;
}

/* A timer is late for as long as its CPU takes no interrupts, or the timers' thread is held up. */
PROVIDER(late_timers)
{
	const struct segment *wait = stretch->segment;
	if (stretch->wait.cause != &cause_sleep || wait->is_open)
		return;
	uint64_t due_ns = timer_due_ns(stretch), noticed_ns = timer_noticed_ns(stretch, due_ns);
	uint64_t from_ns = noticed_ns - LESSER(noticed_ns, HELD_TIMERS_NS + RECORDING_LAG_MAX_NS);
	struct observations all =
		evidence_find(stretch->evidence, SERIES_INTERRUPTS, wait->cpu,
			      (struct interval){LESSER(from_ns, due_ns), noticed_ns});
	for (const struct observation *delay = all.first; delay != all.end; delay++) {
		/* A soft interrupt runs with interrupts on, and so delays no timer. */
		if (delay->what.kind == LATENCY_SOFTIRQ)
			continue;
		bool is_last =
			delay->time.end_ns + delay->what.lag_ns + HELD_TIMERS_NS >= noticed_ns;
		struct interval time =
			is_last ? (struct interval){delay->time.start_ns, noticed_ns}
				: overlap_of(delay->time, (struct interval){due_ns, noticed_ns});
		if (length_of(time))
			claim_event(stretch, delay, time);
	}
	CLAIM(stretch, .time = {noticed_ns, wait->time.end_ns}, .basis = BASIS_WAKEUP,
	      .reason = &timer_wait, .other_tid = wait->tid);
}
