/*
 * Servers' requests and event loops. Their programs load with the scheduler's, whose tables they
 * share. This learns what is usual for each service, and puts the services into snapshots.
 */
#include "clocks.h"
#include "open_requests.h"
#include "service_containers.h"
#include "source.h"
#include "usual_time.h"

#define WINDOW_LEAST_NS (90 * NS_PER_MS)
/* With more services than this, the one that has been unused longest gives way. */
#define SERVICES_KEPT (SERVICES_MAX * 3 / 4)
#define UNUSED_LEAST_NS (10 * NS_PER_S)

struct service_history {
	uint64_t used_ns, held_total_ns;
	struct usual_time usual;
};

struct requests_source {
	const struct latency *latency;
	uint64_t window_end_ns;
	struct service_history *histories[SERVICES_MAX];
	uint64_t cgroup_ids[SERVICES_MAX];
};

static int open_source(struct source_setup *setup, void **ret, struct error *err)
{
	if (!setup->latency || !setup->latency->requests.services.data)
		return 0;
	struct requests_source *source = calloc(1, sizeof(*source));
	if (!source)
		return fail_memory(err);
	source->latency = setup->latency;
	*ret = source;
	return 0;
}

static void close_source(void *context)
{
	struct requests_source *source = context;
	for (size_t i = 0; i < SERVICES_MAX; i++)
		free(source->histories[i]);
	free(source);
}

/* NULL if that entry is free. */
static const struct service_history *end_window(struct requests_source *source, uint32_t index)
{
	const struct request_tables *tables = &source->latency->requests;
	struct service *service = service_entry(tables, index);
	if (service && !source->histories[index])
		source->histories[index] = calloc(1, sizeof(struct service_history));
	struct service_history *history = source->histories[index];
	if (!service || !history)
		return NULL;
	struct histogram total = service_total(tables, index);
	bool has_new = usual_time_add(&history->usual, &total);
	if (has_new)
		service->usual_ns = usual_time_ns(&history->usual);
	if (has_new || !history->used_ns || history->held_total_ns != service->held.total_ns)
		history->used_ns = source->window_end_ns;
	history->held_total_ns = service->held.total_ns;
	return history;
}

static void forget(struct requests_source *source, uint32_t index)
{
	service_forget(&source->latency->requests, index);
	free(TAKE(source->histories[index]));
	source->cgroup_ids[index] = 0;
}

/* A container's name may be found seconds after its start, so old ones are looked at too. */
static void name_containers(struct requests_source *source, const struct tracker *tracker,
			    bool also_old)
{
	const struct request_tables *tables = &source->latency->requests;
	for (uint32_t index = 0; index < SERVICES_MAX; index++) {
		const struct service *service = service_entry(tables, index);
		if (!service || !service->contained_pid || (service_is_named(service) && !also_old))
			continue;
		uint32_t replaced =
			service_name_container(tables, index, tracker, &source->cgroup_ids[index]);
		if (replaced < SERVICES_MAX)
			forget(source, replaced);
	}
}

static void refresh(void *context, const struct source_setup *setup)
{
	struct requests_source *source = context;
	uint64_t now_ns = monotonic_ns(), oldest_ns = now_ns - UNUSED_LEAST_NS;
	bool ends_window = now_ns >= source->window_end_ns + WINDOW_LEAST_NS;
	name_containers(source, setup->tracker, ends_window);
	if (!ends_window)
		return;
	source->window_end_ns = now_ns;
	uint32_t count = 0, oldest = SERVICES_MAX;
	for (uint32_t index = 0; index < SERVICES_MAX; index++) {
		const struct service_history *history = end_window(source, index);
		count += history != NULL;
		if (history && now_ns > UNUSED_LEAST_NS && history->used_ns < oldest_ns) {
			oldest_ns = history->used_ns;
			oldest = index;
		}
	}
	if (count > SERVICES_KEPT && oldest < SERVICES_MAX)
		forget(source, oldest);
}

static void settle(const void *source)
{
	open_requests_record(((const struct requests_source *)source)->latency);
}

static uint64_t kernel_bytes(const void *source)
{
	return request_tables_bytes(&((const struct requests_source *)source)->latency->requests);
}

static bool gather(const void *source, struct contents *contents, bool with_history)
{
	(void)with_history;
	const struct latency *latency = ((const struct requests_source *)source)->latency;
	services_describe(&latency->requests, &latency->config->rules, latency->control->epoch,
			  contents->summary.end_ns, &contents->tables);
	return !contents->tables.failed;
}

const struct source_type requests_source = {
	.events = "requests",
	.open = open_source,
	.close = close_source,
	.refresh = refresh,
	.settle = settle,
	.kernel_bytes = kernel_bytes,
	.gather = gather,
};
