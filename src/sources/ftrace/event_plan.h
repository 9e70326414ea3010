/* What the requested events come to on this kernel: which source records each, and how. */
#pragma once

#include "event.h"
#include "event_names.h"
#include "event_requests.h"
#include "probe_plan.h"

#define SAMPLE_HZ_DEFAULT 99
#define SAMPLE_HZ_MAX 10000

/* A tracepoint, a cached probe, or a pattern of functions. */
struct traced {
	const char *name;
	const char *filter, *trigger_filter;
	bool is_call;
	bool is_recorded, streams, with_stack;
	bool triggers;
	bool is_required; /* it was named exactly, so a failure is no mere notice */
	bool is_from_boot;
	struct planned_probe *probe; /* may be NULL */
};

/* What the kernel calls its event. */
static inline const char *traced_event(const struct traced *traced)
{
	return traced->is_call ? FUNCTION_EVENT
	       : traced->probe ? traced->probe->kernel_name
			       : traced->name;
}

/* Whether it is a cached probe in a program, which does not pass through ftrace's buffers. */
static inline bool traced_is_in_program(const struct traced *traced)
{
	return traced->probe && build_kind(&traced->probe->resolved->build) == BUILD_USER;
}

struct sampler {
	bool is_named, streams;
	uint64_t hz, period;
};

/* All zeros is an empty one. */
struct event_plan {
	struct event_names tracepoints;
	VEC(struct traced) traced;
	unsigned streamed; /* a bit for each stream that has events which go to segments */
	struct sampler samplers[SOURCE_END];
	bool streams_type[EVENT_APP + 1]; /* of the built-in events */
	VEC(char *) joined_filters;
	struct probe_plan probes;
	const struct probe_options *probe_options;
};

/* Borrows the requests. Where several name one event, the last decides. */
int event_plan_make(const struct event_requests *requests, const struct probe_options *options,
		    struct event_plan *plan, struct error *err);
void event_plan_clear(struct event_plan *plan);
/* Whether it names samples, latencies or programs' events, which are no tracepoints. */
bool event_is_built_in(const char *pattern);
/* Whether ftrace has anything to record. */
bool event_plan_records(const struct event_plan *plan);
/* The highest rate of samples, where -F gives `hz`; 0 if there are none. */
uint64_t event_plan_sample_hz(const struct event_plan *plan, uint64_t hz);
