/* Goes once through a recording of any length, in flat memory, and tells what each thread did. */
#pragma once

#include "reader.h"
#include "timeline.h"

typedef VEC(struct interval) interval_list;

/* Sorts them, and joins those that touch. */
void intervals_merge(interval_list *list);

/* The times in which the recording lacks none of the kernel's events, in order. False if memory ran
 * out. */
bool complete_times(const struct reader *reader, struct interval within, interval_list *ret);
/* The same for the scheduler's events alone. */
bool switch_times(const struct reader *reader, struct interval within, interval_list *ret);

struct history_listener {
	/* Gets every event that the reader gives. Returns false to end the walk. */
	bool (*on_event)(void *context, const struct event *event);
	/* Gets each of a thread's activities within the complete times, when it has ended. */
	segment_callback on_segment;
	void *context;
};

/* `times` are from complete_times(). */
int history_walk(struct reader *reader, const interval_list *times,
		 const struct history_listener *listener, struct error *err);
