/* The events that -e, --filter and --on ask for, as they were typed. */
#pragma once

#include "fail.h"
#include "vec.h"

#define EVENT_REQUESTS_MAX 4096

struct event_request {
	char pattern[192];
	const char *binary; /* after the @ of a probe; not ended by a NUL */
	size_t binary_bytes;
	const char *filter; /* NULL for none */
	bool streams, with_stack;
	bool triggers;
	bool is_from_boot;   /* the kernel's parameters named it, so it need not exist */
	uint64_t hz, period; /* of a source of samples; 0 if not given */
};

/* All zeros is an empty one. */
struct event_requests {
	VEC(struct event_request) all;
	size_t latest; /* the first of those that the latest option named */
};

/* "kmem:*,irq:softirq_entry/stream,stack/,probe:main@/bin/sh". Borrows the text. */
int event_requests_add(struct event_requests *requests, const char *text, bool triggers,
		       struct error *err);
/* Binds to the events of the latest option. Borrows the text. */
int event_requests_filter(struct event_requests *requests, const char *filter, struct error *err);
