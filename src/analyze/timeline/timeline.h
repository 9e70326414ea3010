/* What each thread and each CPU was doing, from the scheduler's events. */
#pragma once

#include "event.h"

/* The numbers are stored in files. */
enum activity {
	ACTIVITY_UNKNOWN,
	ACTIVITY_ABSENT, /* not yet created, or dead */
	ACTIVITY_RUNNING,
	ACTIVITY_RUNNABLE,
	/* The rest are waits. */
	ACTIVITY_SLEEPING,
	ACTIVITY_BLOCKED,
	ACTIVITY_IO,
	ACTIVITY_STOPPED,
};

struct interval {
	uint64_t start_ns, end_ns;
};

static inline struct interval overlap_of(struct interval a, struct interval b)
{
	uint64_t start_ns = GREATER(a.start_ns, b.start_ns);
	return (struct interval){start_ns, GREATER(LESSER(a.end_ns, b.end_ns), start_ns)};
}

static inline uint64_t length_of(struct interval interval)
{
	return interval.end_ns - interval.start_ns;
}

/* Takes the part before `time_ns` off the front of an interval, and returns it. */
static inline struct interval take_until(struct interval *rest, uint64_t time_ns)
{
	struct interval front = {rest->start_ns,
				 LESSER(GREATER(time_ns, rest->start_ns), rest->end_ns)};
	rest->start_ns = front.end_ns;
	return front;
}

/* A kind for an interval that the user has chosen. */
#define STALL_INTERVAL LATENCY_KIND_END

static inline struct interval stall_time(const struct stall *stall)
{
	return (struct interval){stall->start_ns, stall->start_ns + stall->duration_ns};
}

static inline struct interval occurrence_time(const struct event *event)
{
	uint64_t end_ns = event->time_ns - event->occurrence.lag_ns;
	return (struct interval){end_ns - event->occurrence.duration_ns, end_ns};
}

/* One activity of a thread, or one thread's turn on a CPU. */
struct segment {
	struct interval time;
	/* Who was running when a wait was woken, or who held the CPU. Otherwise ID_UNKNOWN. */
	uint32_t tid;
	uint32_t cpu; /* on which it ran or waited to run, or from which it was woken */
	uint8_t activity;
	uint8_t context; /* of the wake-up */
	bool is_open;	 /* the history ends first */
	/* It adds up many brief ones from about this time, so only its length is exact. */
	bool is_merged;
	int16_t prio; /* of a CPU's holder */
};

static inline bool segment_is_wait(const struct segment *segment)
{
	return segment->activity >= ACTIVITY_SLEEPING;
}

static inline bool segment_ends_by_timer(const struct segment *wait)
{
	return wait->context == WAKE_TIMER || wait->context == WAKE_SOFT_TIMER;
}

/* In time order, and never overlapping. */
struct segments {
	const struct segment *first, *end;
};

struct timeline;

/* It keeps only the segments that touch one of the windows, which it borrows. */
struct timeline *timeline_new(uint64_t start_ns, const struct interval *windows,
			      size_t window_count);
typedef void (*segment_callback)(void *context, uint32_t tid, const struct segment *segment);
/* It keeps no segment, but hands over each of a thread's as that ends. */
struct timeline *timeline_new_streaming(uint64_t start_ns, segment_callback on_segment,
					void *context);
void timeline_free(struct timeline *timeline);
DEFINE_AUTO(struct timeline *, timeline_free)

/* Takes every scheduler event from the start on, and any samples, in order. These return false if
 * memory ran out. */
bool timeline_add(struct timeline *timeline, const struct event *event);
bool timeline_finish(struct timeline *timeline, uint64_t end_ns);

/* Those that touch the interval. A thread or CPU without events has none. */
struct segments timeline_thread(const struct timeline *timeline, uint32_t tid,
				struct interval time);
struct segments timeline_cpu(const struct timeline *timeline, uint32_t cpu, struct interval time);
