/* The breakpoints in programs: those that time functions, and those of -e probe:. */
#include "breakpoint_keeper.h"
#include "function_spans.h"
#include "open_calls.h"
#include "source.h"
#include "tracing.h"

static int check(const struct capture_config *config, const struct event_plan *plan,
		 struct error *err)
{
	(void)plan;
	return function_spans_check(&config->latency.spans, err);
}

static void take_memory(struct budget *budget)
{
	if (budget->config->latency.spans.count)
		budget->pages_per_cpu[STREAM_SPANS] = budget_share(budget, 8);
}

static int open_source(struct source_setup *setup, void **ret, struct error *err)
{
	struct breakpoint_keeper *keeper = calloc(1, sizeof(*keeper));
	if (!keeper)
		return fail_memory(err);
	keeper->setup = setup;
	keeper->tracefs_fd = -1;
	keeper->latency = latency_if_timing(setup->latency);
	*ret = keeper;
	return keeper->latency ? function_spans_plan(keeper->latency, setup, err) : 0;
}

/* Events were asked for by name, so their lack is a failure. Spans only add to the profiles. */
static int start(void *context, const struct source_setup *setup, struct error *err)
{
	if (!setup->breakpoints->events.count)
		return 0;
	int r = breakpoint_keeper_start(context, err);
	if (r == 0 || (setup->tracing && setup->tracing->user_probes.bpf))
		return r;
	breakpoint_keeper_stop(context);
	setup->notice(setup->context, FEATURE_PROFILES, "no spans of timed functions", err);
	return 0;
}

static void close_source(void *context)
{
	breakpoint_keeper_stop(context);
	free(context);
}

static void describe(const void *context, struct bytes *records)
{
	const struct source_setup *setup = ((const struct breakpoint_keeper *)context)->setup;
	function_spans_define(&setup->config->latency.spans, setup->identity.ring_id, records);
}

static void settle(const void *context)
{
	const struct breakpoint_keeper *keeper = context;
	if (keeper->latency)
		open_calls_end_orphans(keeper->latency);
}

const struct source_type functions_source = {
	.events = "spans of timed functions",
	.features = FEATURE_PROFILES,
	.check = check,
	.take_memory = take_memory,
	.open = open_source,
	.start = start,
	.close = close_source,
	.describe = describe,
	.settle = settle,
};
