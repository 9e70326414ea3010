/* What each thread and each CPU was doing, from the scheduler's events. */
#pragma once

#include "segments.h"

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

/*
 * Those that touch the interval, until the timeline changes. A thread or CPU without events has
 * none. The time between two windows is one of unknown activity.
 */
struct segments timeline_thread(const struct timeline *timeline, uint32_t tid,
				struct interval time);
struct segments timeline_cpu(const struct timeline *timeline, uint32_t cpu, struct interval time);
