#include "event_plan.h"

#include "probe_events.h"
#include "tracefs.h"
#include "units.h"

#include <ctype.h>
#include <stdio.h>

#define FUNCTION_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.*?[]-"
#define MODULE_SELECTOR ":mod:"

static const struct {
	const char *name;
	enum sample_source source;
} aliases[] = {
	{"task-clock", SOURCE_CPU_CLOCK},
	{"cpu-cycles", SOURCE_CYCLES},
	{"branch-instructions", SOURCE_BRANCHES},
	{"faults", SOURCE_PAGE_FAULTS},
};

/* SOURCE_END for another name. */
static enum sample_source source_named(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(aliases); i++)
		if (strcasecmp(name, aliases[i].name) == 0)
			return aliases[i].source;
	enum sample_source source = 0;
	while (source < SOURCE_END && strcasecmp(name, sample_source_names[source].text) != 0)
		source++;
	return source;
}

/* EVENT_TYPE_END for another name. */
static enum event_type built_in_named(const char *name)
{
	enum event_type type = 0;
	while (type < EVENT_TYPE_END && strcasecmp(name, event_name(type)) != 0)
		type++;
	return type;
}

/* For an event that ftrace does not record. `remedy` says what stands in for a trigger. */
static int refuse_ftrace_terms(const struct event_request *request, const char *remedy,
			       struct error *err)
{
	if (request->triggers)
		return fail(err, -EINVAL, "--on takes a tracepoint, a function or crash, not %s%s",
			    request->pattern, remedy);
	if (request->filter)
		return fail(
			err, -EINVAL,
			"%s takes no --filter, since it is always recorded whole; `lookback print` selects",
			request->pattern);
	return 0;
}

static int add_call(struct event_plan *plan, const struct event_request *request, struct error *err)
{
	const char *name = request->pattern + strlen(FUNCTION_PREFIX),
		   *rest = name + strspn(name, FUNCTION_LETTERS);
	/* Anything else after a colon would be a command to ftrace. */
	if (strncmp(rest, MODULE_SELECTOR, strlen(MODULE_SELECTOR)) == 0)
		rest += strlen(MODULE_SELECTOR) +
			strspn(rest + strlen(MODULE_SELECTOR), FUNCTION_LETTERS);
	if (*rest || !*name || isdigit((unsigned char)*name))
		return fail(err, -EINVAL,
			    "'%s' names no functions; write function:vfs_read or 'function:ext4_*'",
			    request->pattern);
	if (request->filter || request->with_stack)
		return fail(err, -EINVAL, "%s takes no %s; each call has its caller alone",
			    request->pattern, request->filter ? "--filter" : "/stack/");
	struct traced call = {.name = name,
			      .is_call = true,
			      .is_recorded = true,
			      .streams = request->streams,
			      .triggers = request->triggers,
			      .is_required = !request->is_from_boot,
			      .is_from_boot = request->is_from_boot};
	vec_each(known, &plan->traced)
		if (known->is_call && strcmp(known->name, name) == 0)
			call.streams = known->streams =
				request->streams || (request->triggers && known->streams);
	return vec_push(&plan->traced, call) ? 0 : fail_memory(err);
}

/* Widens an event's filter by its trigger's. False when memory ran out. */
static bool join_filters(struct event_plan *plan, struct traced *traced)
{
	char *joined;
	if (!traced->filter || traced->filter == traced->trigger_filter)
		return true;
	if (asprintf(&joined, "(%s) || (%s)", traced->filter, traced->trigger_filter) < 0)
		return false;
	if (!vec_push(&plan->joined_filters, joined)) {
		free(joined);
		return false;
	}
	traced->filter = joined;
	return true;
}

static int add_tracepoint(struct event_plan *plan, const struct event_request *request,
			  const char *name, struct planned_probe *probe, struct error *err)
{
	bool is_built_in = built_in_named(name) != EVENT_TYPE_END;
	if (is_built_in && !request->triggers && !request->is_from_boot)
		return 0;
	struct traced *traced = NULL;
	vec_each(known, &plan->traced)
		traced = known->name == name ? known : traced;
	if (!traced && vec_push(&plan->traced, (struct traced){.name = name, .probe = probe}))
		traced = &plan->traced.items[plan->traced.count - 1];
	if (!traced)
		return fail_memory(err);

	if (request->triggers) {
		traced->triggers = true;
		traced->trigger_filter = request->filter ? request->filter : traced->filter;
	}
	/* What triggers a snapshot belongs in it. */
	if (!request->triggers || !traced->is_recorded) {
		traced->filter = request->filter;
		traced->streams = traced->with_stack = false;
	}
	if (request->triggers && !join_filters(plan, traced))
		return fail_memory(err);
	traced->is_from_boot |= request->is_from_boot;
	traced->is_recorded = !is_built_in;
	traced->streams |= request->streams;
	traced->with_stack |= request->with_stack;
	traced->is_required |= !request->is_from_boot && strchr(request->pattern, ':') &&
			       !has_wildcard(request->pattern);
	return 0;
}

static int add_probes(struct event_plan *plan, const struct event_request *request,
		      struct error *err)
{
	int r = probe_plan_add(&plan->probes, request, plan->probe_options, err);
	vec_each(probe, &plan->probes.latest)
		r = r < 0 ? r : add_tracepoint(plan, request, (*probe)->name, *probe, err);
	return r;
}

/* For a pattern that matches nothing. */
static int look_further(struct event_plan *plan, const struct event_request *request,
			struct error *err)
{
	if (strncasecmp(request->pattern, PROBE_PREFIX, strlen(PROBE_PREFIX)) == 0)
		return add_probes(plan, request, err);
	for (unsigned source = 0; source < SOURCE_END; source++)
		(void)vec_push(&plan->tracepoints.all, sample_source_names[source].text);
	for (unsigned type = 0; type < EVENT_TYPE_END; type++)
		(void)vec_push(&plan->tracepoints.all, event_name(type));
	return event_names_suggest(&plan->tracepoints, "event", request->pattern, err);
}

/* For a pattern that may match tracepoints, events that are built in, or both. */
static int add_matches(struct event_plan *plan, const struct event_request *request,
		       struct error *err)
{
	size_t built_in = 0, own = 0;
	for (unsigned type = 0; type < EVENT_TYPE_END; type++) {
		if (event_pattern_matches(request->pattern, event_name(type))) {
			plan->streams_type[type] =
				request->streams || (request->triggers && plan->streams_type[type]);
			built_in++;
		}
	}
	int r = 0;
	if (!plan->tracepoints.text.data) {
		AUTO_CLOSE int root_fd = tracefs_open(err);
		r = root_fd < 0 ? root_fd
				: event_names_read(root_fd, "available_events", &plan->tracepoints,
						   err);
	}
	if (r < 0 && (request->triggers || built_in_named(request->pattern) == EVENT_TYPE_END))
		return fail(err, r, "cannot record %s: %s", request->pattern, err->message);
	vec_each(name, &plan->tracepoints.all) {
		if (!event_pattern_matches(request->pattern, *name) || is_recorders_probe(*name))
			continue;
		own += request->triggers || built_in_named(*name) == EVENT_TYPE_END;
		if (add_tracepoint(plan, request, *name, NULL, err) < 0)
			return -ENOMEM;
	}
	if (own || request->is_from_boot)
		return 0;
	if (built_in && request->with_stack && strncasecmp(request->pattern, "sched", 5) == 0)
		return fail(
			err, -EINVAL,
			"%s takes no /stack/; the events latency:sleep and latency:blocked have the stacks of long waits",
			request->pattern);
	return built_in ? refuse_ftrace_terms(request, "; for a latency, use --slow", err)
			: look_further(plan, request, err);
}

static int add_request(struct event_plan *plan, const struct event_request *request,
		       struct error *err)
{
	enum sample_source source = source_named(request->pattern);
	if (source != SOURCE_END) {
		if (request->hz > SAMPLE_HZ_MAX || (source == SOURCE_CPU_CLOCK && request->period &&
						    request->period < NS_PER_S / SAMPLE_HZ_MAX))
			return fail(err, -ERANGE, "%s: the highest rate is %d", request->pattern,
				    SAMPLE_HZ_MAX);
		plan->samplers[source] = (struct sampler){.is_named = true,
							  .streams = request->streams,
							  .hz = request->hz,
							  .period = request->period};
		return refuse_ftrace_terms(request, "", err);
	}
	if (request->hz || request->period)
		return fail(
			err, -EINVAL,
			"freq= and period= are for sources of samples, such as cycles, not for %s",
			request->pattern);
	if (strcasecmp(request->pattern, "app") == 0 ||
	    strncasecmp(request->pattern, "app:", 4) == 0) {
		if (request->with_stack)
			return fail(
				err, -EINVAL,
				"%s takes no /stack/; samples, and the events latency:sleep and latency:blocked, have programs' stacks",
				request->pattern);
		plan->streams_type[EVENT_APP] =
			request->streams ||
			(plan->streams_type[EVENT_APP] && strcspn(request->pattern + 3, "*") > 1);
		return refuse_ftrace_terms(request, "; a program calls lookback_trigger()", err);
	}
	if (strncasecmp(request->pattern, FUNCTION_PREFIX, strlen(FUNCTION_PREFIX)) == 0)
		return add_call(plan, request, err);
	return (request->binary ? add_probes : add_matches)(plan, request, err);
}

/* The boot's events yield to the user's, and a trigger takes the filter of its recorded event. */
static int round_of(const struct event_request *request)
{
	return request->is_from_boot ? 0 : request->triggers ? 2 : 1;
}

int event_plan_make(const struct event_requests *requests, const struct probe_options *options,
		    struct event_plan *plan, struct error *err)
{
	plan->probe_options = options;
	for (int round = 0; round <= 2; round++) {
		vec_each(request, &requests->all) {
			int r = round_of(request) == round ? add_request(plan, request, err) : 0;
			if (r < 0)
				return r;
		}
	}
	/* A ring is streamed whole, if any of its events is. */
	for (unsigned type = 0; type < EVENT_TYPE_END; type++)
		plan->streamed |= (unsigned)plan->streams_type[type] << event_stream(type);
	for (unsigned source = 0; source < SOURCE_END; source++)
		plan->streamed |= (unsigned)plan->samplers[source].streams << STREAM_SAMPLES;
	plan->streamed |= plan->streams_type[EVENT_APP] ? 1U << STREAM_APP | 1U << STREAM_SPANS : 0;
	/* Wildcards of functions may overlap, so with one they all share a buffer. */
	bool streams_calls = false, may_overlap = false;
	vec_each(traced, &plan->traced) {
		streams_calls |= traced->is_call && traced->streams;
		may_overlap |= traced->is_call &&
			       (has_wildcard(traced->name) || strchr(traced->name, ':'));
	}
	vec_each(traced, &plan->traced) {
		traced->streams |= traced->is_call && streams_calls && may_overlap;
		plan->streamed |= (unsigned)(traced->is_recorded && traced->streams)
				  << STREAM_TRACE;
	}
	return 0;
}

bool event_is_built_in(const char *pattern)
{
	bool is_found =
		source_named(pattern) != SOURCE_END || event_pattern_matches(pattern, "app:*");
	for (unsigned type = EVENT_SAMPLE; type < EVENT_TYPE_END; type++)
		is_found |= event_pattern_matches(pattern, event_name(type));
	return is_found;
}

void event_plan_clear(struct event_plan *plan)
{
	event_names_clear(&plan->tracepoints);
	vec_clear(&plan->traced);
	vec_each(filter, &plan->joined_filters)
		free(*filter);
	vec_clear(&plan->joined_filters);
	probe_plan_clear(&plan->probes);
}

bool event_plan_records(const struct event_plan *plan)
{
	vec_each(traced, &plan->traced)
		if (traced->is_recorded)
			return true;
	return false;
}

uint64_t event_plan_sample_hz(const struct event_plan *plan, uint64_t hz)
{
	uint64_t most_hz =
		plan->samplers[SOURCE_CPU_CLOCK].is_named || plan->samplers[SOURCE_CYCLES].is_named
			? 0
			: hz;
	for (const struct sampler *sampler = plan->samplers; sampler < plan->samplers + SOURCE_END;
	     sampler++) {
		uint64_t own_hz = sampler == plan->samplers && sampler->period
					  ? GREATER(NS_PER_S / sampler->period, 1)
					  : sampler->hz;
		if (sampler->is_named)
			most_hz = GREATER(most_hz, own_hz ? own_hz : hz ? hz : SAMPLE_HZ_DEFAULT);
	}
	return most_hz;
}
