#include "profiles.h"

#include "kinds.h"
#include "stack.h"

#include <inttypes.h>

static int compare_keys(const void *left, const void *right)
{
	const struct offender *a = left, *b = right;
	if (a->facts.by_process && a->facts.pid != b->facts.pid)
		return COMPARE(a->facts.pid, b->facts.pid);
	return COMPARE(a->facts.key, b->facts.key) ?: strcmp(a->name, b->name);
}

static int worst_first(const void *left, const void *right)
{
	const struct offender *a = left, *b = right;
	return COMPARE(b->facts.max_ns, a->facts.max_ns) ?: compare_keys(a, b);
}

bool profile_rows(const struct state *state, enum latency_kind kind, bool by_process,
		  offender_list *rows)
{
	by_process = kind_facts(kind)->key == KEY_PROCESS ||
		     (by_process && kind_facts(kind)->has_processes);
	const struct offender *row;
	for (size_t i = 0; (row = state_offender_at(state, i)); i++)
		if (row->facts.kind == kind && row->facts.by_process == by_process &&
		    !vec_push(rows, *row))
			return false;
	vec_sort(rows, compare_keys);
	size_t kept = 0;
	vec_each(part, rows) {
		struct offender *sum = kept ? &rows->items[kept - 1] : NULL;
		if (!sum || compare_keys(sum, part) != 0) {
			rows->items[kept++] = *part;
			continue;
		}
		uint64_t count = sum->facts.count + part->facts.count,
			 total_ns = sum->facts.total_ns + part->facts.total_ns;
		if (part->facts.max_ns > sum->facts.max_ns)
			*sum = *part;
		sum->facts.count = count;
		sum->facts.total_ns = total_ns;
	}
	rows->count = kept;
	vec_sort(rows, worst_first);
	return true;
}

static int busiest_first(const void *left, const void *right)
{
	const struct recorded_service *a = left, *b = right;
	return COMPARE(buckets_count(b->facts.buckets), buckets_count(a->facts.buckets))
		       ?: strcmp(service_text(a).message, service_text(b).message);
}

bool profile_services(const struct state *state, enum latency_kind kind, service_list *services)
{
	const struct recorded_service *service;
	for (size_t i = 0; (service = state_service_at(state, i)); i++)
		if (service->facts.kind == kind && buckets_count(service->facts.buckets) &&
		    !vec_push(services, *service))
			return false;
	vec_sort(services, busiest_first);
	return true;
}

struct error service_text(const struct recorded_service *service)
{
	struct error text;
	if (service->facts.port)
		error_set(&text, "%s:%u", service->process, service->facts.port);
	else
		error_set(&text, "%s%s%s", service->process, *service->path ? ":" : "",
			  service->path);
	if (service->container && *service->container)
		error_set(&text, "%s in %s", text.message, service->container);
	return text;
}

uint64_t buckets_count(const uint64_t buckets[HISTOGRAM_BUCKETS])
{
	uint64_t count = 0;
	for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++)
		count += buckets[bucket];
	return count;
}

uint64_t buckets_quantile_ns(const uint64_t buckets[HISTOGRAM_BUCKETS], double share)
{
	uint64_t count = buckets_count(buckets), seen = 0;
	for (unsigned bucket = 0; count && bucket < HISTOGRAM_BUCKETS; bucket++) {
		seen += buckets[bucket];
		if ((double)seen >= share * (double)count)
			return 2ULL << bucket;
	}
	return 0;
}

bool offender_has_address(const struct offender *row)
{
	return !row->facts.by_process && kind_facts(row->facts.kind)->key == KEY_ADDRESS;
}

struct error offender_key_text(const struct offender *row, const struct state *state)
{
	struct error text;
	const struct symbol *symbol =
		kernel_frame(state, row->facts.key, row->stack.time_ns).symbol;
	if (offender_has_address(row) && symbol)
		error_set(&text, "%s+0x%" PRIx64, symbol->name, row->facts.key - symbol->start);
	else if (offender_has_address(row) && row->facts.key)
		error_set(&text, "0x%" PRIx64, row->facts.key);
	else
		error_set(&text, "%s", row->name);
	return text;
}
