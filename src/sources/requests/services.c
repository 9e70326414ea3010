#include "services.h"

#include "formatted.h"
#include "profile_records.h"

struct service *service_entry(const struct request_tables *tables, uint32_t index)
{
	struct service *all = tables->services.data;
	/* Pairs with the store in service_intern(). */
	return all && __atomic_load_n(&all[index].kind, __ATOMIC_ACQUIRE) ? &all[index] : NULL;
}

#define each_stripe(figures, tables, index)                                               \
	for (struct service_figures *figures =                                            \
		     (struct service_figures *)(tables)->figures.data + (index),          \
				    *end = figures +                                      \
					   (size_t)(tables)->stripe_count * SERVICES_MAX; \
	     (figures) < end; (figures) += SERVICES_MAX)

struct histogram service_total(const struct request_tables *tables, uint32_t index)
{
	struct histogram sum = {0};
	each_stripe(figures, tables, index)
		histogram_add(&sum, &figures->histogram);
	return sum;
}

void service_forget(const struct request_tables *tables, uint32_t index)
{
	struct service *service = (struct service *)tables->services.data + index;
	/* No service has an even key. So the programs neither use the entry nor take it. */
	__atomic_store_n(&service->key, 2, __ATOMIC_SEQ_CST);
	each_stripe(figures, tables, index)
		*figures = (struct service_figures){0};
	memset(&service->kind, 0, sizeof(*service) - offsetof(struct service, kind));
	__atomic_store_n(&service->key, 0, __ATOMIC_RELEASE);
}

void services_reset(const struct request_tables *tables)
{
	for (uint32_t index = 0; index < SERVICES_MAX; index++) {
		struct service *service = service_entry(tables, index);
		if (!service)
			continue;
		service->baseline = service_total(tables, index);
		service->held_baseline = service->held;
	}
}

/* Adds what has been counted since the baseline, and returns how many that is. */
static uint64_t add_since(struct service_facts *facts, struct histogram now,
			  const struct histogram *baseline)
{
	uint64_t count = 0;
	for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++) {
		facts->buckets[bucket] += now.buckets[bucket] - baseline->buckets[bucket];
		count += now.buckets[bucket] - baseline->buckets[bucket];
	}
	facts->total_ns += now.total_ns - baseline->total_ns;
	return count;
}

static uint64_t threshold_of(const struct service *service, const struct slow_rules *rules)
{
	const struct slow_rule *rule =
		slow_rule_for(rules, &(struct slow_query){.kind = service->kind,
							  .name = service->address,
							  .process = service->process});
	return rule ? GREATER(rule->ns, rule->is_auto ? AUTO_FACTOR * service->usual_ns : 0) : 0;
}

static void append_worst(const struct request_tables *tables, uint32_t index, uint32_t epoch,
			 struct offender_facts row, struct bytes *records)
{
	const struct service *service = service_entry(tables, index);
	struct service_figures worst = {.max_pid = ID_UNKNOWN, .max_tid = ID_UNKNOWN};
	each_stripe(figures, tables, index)
		if (figures->max_epoch == epoch && figures->max_ns > worst.max_ns)
			worst = *figures;
	if (!service || !row.count || !worst.max_ns)
		return;
	row.max_ns = worst.max_ns;
	row.pid = worst.max_pid;
	row.tid = worst.max_tid;
	struct formatted name = formatted("%s%s%s", service->process, *service->address ? ":" : "",
					  service->address);
	state_record_append(records, &(struct state_record){.type = STATE_OFFENDER,
							    .time_ns = worst.max_end_ns,
							    .offender = row,
							    .text = {name.text, service->process}});
}

void services_describe(const struct request_tables *tables, const struct slow_rules *rules,
		       uint32_t epoch, uint64_t time_ns, struct bytes *records)
{
	for (uint32_t index = 0; index < SERVICES_MAX; index++) {
		const struct service *service = service_entry(tables, index);
		if (!service)
			continue;
		struct service_facts facts = {.kind = service->kind,
					      .port = service->port,
					      .usual_ns = service->usual_ns,
					      .threshold_ns = threshold_of(service, rules)};
		struct offender_facts row = {.kind = service->kind};
		row.count = add_since(&facts, service_total(tables, index), &service->baseline);
		row.total_ns = facts.total_ns;
		facts.held = add_since(&facts, service->held, &service->held_baseline);
		append_worst(tables, index, epoch, row, records);
		state_record_append(records, &(struct state_record){
						     .type = STATE_SERVICE,
						     .time_ns = time_ns,
						     .service = facts,
						     .text = {service->process,
							      service->port ? "" : service->address,
							      service->container}});
	}
}

bool services_learn_idle_site(const struct request_tables *tables, uint64_t key,
			      struct idle_site site)
{
	for (uint32_t index = 0; index < SERVICES_MAX; index++) {
		struct service *service = service_entry(tables, index);
		if (!service || service->key != key)
			continue;
		/* The newest comes first, and the oldest gives way. */
		size_t at = 0;
		while (at < IDLE_SITES_MAX - 1 && service->idle_sites[at].hash != site.hash)
			at++;
		bool had_room = !service->idle_sites[at].hash;
		for (; at; at--)
			service->idle_sites[at] = service->idle_sites[at - 1];
		service->idle_sites[0] = site;
		return had_room;
	}
	return false;
}
