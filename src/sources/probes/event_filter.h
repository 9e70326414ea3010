/* The kernel's language of filters, for the events that do not pass through ftrace. */
#pragma once

#include "fail.h"
#include "trace_event.h"

/* All zeros lets everything pass. */
struct event_filter {
	VEC(struct filter_node) nodes;
};

struct filtered_event {
	struct trace_body body;
	const char *comm;
	uint32_t cpu, tid;
};

/* `text` may be NULL. Borrows the definition. Clear the filter also on failure. */
int event_filter_parse(const char *text, const struct trace_definition *definition,
		       struct event_filter *filter, struct error *err);
/* A comparison with a value that could not be read is false. */
bool event_filter_passes(const struct event_filter *filter, const struct filtered_event *event);
void event_filter_clear(struct event_filter *filter);
