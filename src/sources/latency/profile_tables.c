#include "profile_tables.h"

#include "clocks.h"
#include "services.h"
#include "state_record.h"

struct histogram profile_total(const struct latency *latency, enum latency_kind kind)
{
	struct histogram sum = {0};
	for (uint32_t cpu = 0; latency && cpu < latency->settings.cpu_count; cpu++)
		histogram_add(&sum, &((const struct cpu_latency *)latency->cpus.data)[cpu]
					     .histograms[profile_place(kind)]);
	return sum;
}

void profiles_describe(const struct latency *latency, const struct latency_config *config,
		       uint64_t since_ns, struct bytes *records)
{
	unsigned kinds = latency ? latency->settings.kinds : config->kinds & KIND_BIT(LATENCY_SPAN);
	each_profiled_kind(kind) {
		struct profile_facts facts = {.kind = kind, .since_ns = since_ns};
		if (latency) {
			const struct histogram *before = &latency->control->baseline[kind];
			facts.floor_ns = latency->control->table_floor_ns[kind];
			facts.resolution_ns =
				kind == LATENCY_IRQOFF && latency->settings.has_late_ticks
					? latency->settings.tick_ns
					: 0;
			facts.total_ns = -before->total_ns;
			facts.missed = -before->missed;
			facts.dropped = -before->dropped;
			for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++)
				facts.buckets[bucket] = -before->buckets[bucket];
		}
		if (kinds & KIND_BIT(kind))
			state_record_append(records, &(struct state_record){.type = STATE_PROFILE,
									    .profile = facts});
	}
}

bool profile_pages_list(const struct latency *latency, struct profile_pages *pages)
{
	pages->epoch = latency ? latency->control->epoch : 0;
	for (uint32_t cpu = 0; latency && cpu < latency->settings.cpu_count; cpu++) {
		const struct page *tables = bpf_rings_pages(&latency->tables, cpu);
		if (!vec_push(&pages->all, (const struct page *)latency->cpus.data + cpu))
			return false;
		for (size_t i = 0; tables && i < CPU_TABLE_PAGES; i++)
			if (!vec_push(&pages->all, tables + i))
				return false;
	}
	return true;
}

/* Nothing that a program writes is cleared, so this races with none of them. */
void profiles_reset(struct latency *latency)
{
	each_profiled_kind(kind)
		latency->control->baseline[kind] = profile_total(latency, kind);
	services_reset(&latency->requests);
	latency->control->reset_ns = monotonic_ns();
	__atomic_fetch_add(&latency->control->epoch, 1, __ATOMIC_RELAXED);
}
