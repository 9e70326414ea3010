/* Translates the kernel's descriptions of events into definitions of our own. */
#pragma once

#include "event_plan.h"
#include "state.h"

/* Set `root_fd`, and zero the rest. */
struct event_formats {
	int root_fd;
	struct bytes records; /* a record string */
	struct idmap events;
	struct idmap tables; /* of labels, which events share */
};

/* Adds an event's definition, unless it is there. A probe must be set, and gets its id. */
int event_formats_add(struct event_formats *formats, const struct traced *traced,
		      const char *filter, struct error *err);
void event_formats_clear(struct event_formats *formats);

/* One definition by itself. It borrows from the state. */
int event_format_load(int root_fd, const char *event, struct state **ret_state,
		      const struct trace_definition **ret, struct error *err);
