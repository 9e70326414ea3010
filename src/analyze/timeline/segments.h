/* Intervals of time, what a thread or a CPU did in one, and compact lists of those. */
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

/* The event that ended it is missing. */
static inline bool segment_lacks_wakeup(const struct segment *wait)
{
	return segment_is_wait(wait) && wait->tid == ID_UNKNOWN && !wait->is_open &&
	       !wait->is_merged;
}

static inline bool segment_may_end_by_timer(const struct segment *wait)
{
	return segment_ends_by_timer(wait) || segment_lacks_wakeup(wait);
}

/* What many segments have in common. */
struct segment_shape {
	uint32_t start_high; /* the upper half of the time */
	uint32_t tid, cpu;
	int16_t prio;
	uint8_t activity;
	uint8_t context : 6, is_open : 1, is_merged : 1;
};

/* It ends where the next begins. A busy second has a million of these. */
struct packed_segment {
	uint32_t start_low, shape;
};

/* In time order, each beginning where the one before ends. All zeros is none. */
struct segments {
	const struct packed_segment *items;
	size_t count;
	const struct segment_shape *shapes;
	uint64_t end_ns;
};

/* The index may be their count. */
static inline uint64_t segments_time_at(const struct segments *all, size_t index)
{
	if (index == all->count)
		return all->end_ns;
	const struct packed_segment *packed = &all->items[index];
	return (uint64_t)all->shapes[packed->shape].start_high << 32 | packed->start_low;
}

static inline struct segment segment_at(const struct segments *all, size_t index)
{
	const struct segment_shape *shape = &all->shapes[all->items[index].shape];
	return (struct segment){
		.time = {segments_time_at(all, index), segments_time_at(all, index + 1)},
		.tid = shape->tid,
		.cpu = shape->cpu,
		.activity = shape->activity,
		.context = shape->context,
		.is_open = shape->is_open,
		.is_merged = shape->is_merged,
		.prio = shape->prio};
}

/* These two take one off an end of the list. False if it is empty. */
static inline bool segments_take_first(struct segments *all, struct segment *ret)
{
	if (!all->count)
		return false;
	*ret = segment_at(all, 0);
	all->items++;
	all->count--;
	return true;
}

static inline bool segments_take_last(struct segments *all, struct segment *ret)
{
	if (!all->count)
		return false;
	*ret = segment_at(all, all->count - 1);
	all->count--;
	all->end_ns = ret->time.start_ns;
	return true;
}

/* These use the list up. `at` points to a copy, which lasts for one round. */
#define each_segment(at, all) \
	for (struct segment at##_copy, *(at) = &at##_copy; segments_take_first(all, at);)
#define each_segment_backward(at, all) \
	for (struct segment at##_copy, *(at) = &at##_copy; segments_take_last(all, at);)
