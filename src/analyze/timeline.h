/* What each thread and each CPU was doing, from the scheduler's events. */
#pragma once

#include "event.h"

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

struct segment {
	struct interval time;
	/* For a wait: who was running when it was woken. For a CPU: who held it. Else ID_UNKNOWN.
	 */
	uint32_t tid;
	uint32_t cpu; /* on which it ran or waited to run, or from which it was woken */
	uint8_t activity;
	uint8_t context; /* of the wake-up */
	bool is_open;	 /* the history ends first */
	int16_t prio;	 /* of a CPU's holder */
};

/* In time order, and never overlapping. */
struct segments {
	const struct segment *first, *end;
};

struct timeline;

/* It keeps only the segments that touch one of the windows, which it borrows. */
struct timeline *timeline_new(uint64_t start_ns, const struct interval *windows,
			      size_t window_count);
void timeline_free(struct timeline *timeline);
DEFINE_AUTO(struct timeline *, timeline_free)

/* Takes every scheduler event from the start on, in order. These return false if memory ran out. */
bool timeline_add(struct timeline *timeline, const struct event *event);
bool timeline_finish(struct timeline *timeline, uint64_t end_ns);

/* Those that touch the interval. A thread or CPU without events has none. */
struct segments timeline_thread(const struct timeline *timeline, uint32_t tid,
				struct interval time);
struct segments timeline_cpu(const struct timeline *timeline, uint32_t cpu, struct interval time);
