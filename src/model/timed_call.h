/* What an event of a function that --span has timed says of its call. */
#pragma once

#include "event.h"

struct timed_call {
	uint64_t begin_ns;
	uint32_t begin_tid;
	bool has_returned; /* false at the beginning, and at the end of an abandoned or missed call
			    */
	bool has_moved;	   /* its thread may have done other work meanwhile */
};

/* The kernel has written such an event, and so it has a CPU. */
static inline bool event_is_timed_call(const struct event *event)
{
	return event->type == EVENT_APP && event->cpu != ID_UNKNOWN &&
	       shape_is_span(event->app.definition->shape);
}

/* An end has `duration_ns` and perhaps `begin_tid`, or else a flag and `begin_ns`. */
static inline struct timed_call timed_call_of(const struct event *event)
{
	uint32_t shape = event->app.definition->shape;
	const struct app_value *values = event->app.values;
	struct timed_call call = {.begin_ns = event->time_ns, .begin_tid = event->tid};
	if (shape_kind(shape) != APP_END)
		return call;
	call.has_returned = shape_type(shape, 0) == APP_UINT;
	call.has_moved = call.has_returned && shape_fields(shape) > 1;
	if (call.has_returned)
		call.begin_ns -= values[0].bits < call.begin_ns ? values[0].bits : call.begin_ns;
	else if (shape_fields(shape) > 1)
		call.begin_ns = values[1].bits;
	if (call.has_moved)
		call.begin_tid = (uint32_t)values[1].bits;
	return call;
}
