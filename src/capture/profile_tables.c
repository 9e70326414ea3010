#include "profile_tables.h"

#include <stdio.h>

#define COPY_TRIES 1000

static struct histogram sum_cpus(const struct latency *latency, enum latency_kind kind)
{
	struct histogram sum = {0};
	const struct cpu_latency *cpus = latency->cpus.data;
	for (uint32_t cpu = 0; cpu < latency->settings.cpu_count; cpu++) {
		const volatile struct histogram *part = &cpus[cpu].histograms[kind];
		sum.total_ns += part->total_ns;
		sum.missed += part->missed;
		sum.dropped += part->dropped;
		for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++)
			sum.buckets[bucket] += part->buckets[bucket];
	}
	return sum;
}

struct profile_facts profile_read(const struct latency *latency, enum latency_kind kind)
{
	struct histogram now = sum_cpus(latency, kind);
	const struct histogram *before = &latency->baseline[kind];
	struct profile_facts facts = {
		.kind = kind,

		.floor_ns = latency->control->table_floor_ns[kind],
		.resolution_ns = kind == LATENCY_IRQOFF && latency->settings.has_late_ticks
					 ? latency->settings.tick_ns
					 : 0,
		.total_ns = now.total_ns - before->total_ns,
		.missed = now.missed - before->missed,
		.dropped = now.dropped - before->dropped,
	};
	for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++)
		facts.buckets[bucket] = now.buckets[bucket] - before->buckets[bucket];
	return facts;
}

/* The loads of the version pair with the stores in table_count() and table_fill(). */
static bool copy_row(const struct row *live, struct row *copy)
{
	for (int try = 0; try < COPY_TRIES; try++) {
		uint32_t version = __atomic_load_n(&live->version, __ATOMIC_ACQUIRE);
		*copy = *live;
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
		if (version % 2 == 0 &&
		    __atomic_load_n(&live->version, __ATOMIC_RELAXED) == version)
			return true;
	}
	return false;
}

static void append_row(const struct latency *latency, const struct row *row, bool by_process,
		       struct bytes *records)
{
	const struct occurrence *what = &row->worst.what;
	struct stall worst = latency_stall(latency, &row->worst, row->worst_end_ns);
	char comm[COMM_BYTES];
	snprintf(comm, sizeof(comm), "%.*s", COMM_BYTES - 1, row->worst.comm);
	if (by_process)
		snprintf(worst.name, sizeof(worst.name), "%.*s", COMM_BYTES - 1,
			 row->worst.process);
	bool has_address = !by_process && kind_facts(what->kind)->key == KEY_ADDRESS;
	state_record_append(
		records,
		&(struct state_record){
			STATE_OFFENDER, row->worst_end_ns,
			.offender = {what->kind, by_process, has_address ? row->key : 0, row->count,
				     row->total_ns, what->duration_ns, what->pid, what->tid},
			.text = {worst.name, comm},
			.kernel_frames = LESSER(what->kernel_frames, ROW_FRAMES),
			.frames = row->frames});
}

void profile_tables_read(const struct latency *latency, struct bytes *records)
{
	for (uint32_t cpu = 0; cpu < latency->settings.cpu_count; cpu++) {
		const struct page *pages = bpf_rings_pages(&latency->tables, cpu);
		for (size_t i = 0; pages && i < CPU_TABLE_PAGES * ROWS_PER_PAGE; i++) {
			size_t page = i / ROWS_PER_PAGE;
			const struct row *live =
				(const struct row *)pages[page].data + i % ROWS_PER_PAGE;
			struct row row;
			if (live->epoch && copy_row(live, &row) &&
			    row.epoch == latency->control->epoch)
				append_row(latency, &row, page / TABLE_PAGES % 2, records);
		}
	}
}

/* Nothing that a program writes is cleared, so this races with none of them. */
void profiles_reset(struct latency *latency)
{
	for (unsigned kind = 0; kind < PROFILE_COUNT; kind++)
		latency->baseline[kind] = sum_cpus(latency, kind);

	__atomic_fetch_add(&latency->control->epoch, 1, __ATOMIC_RELAXED);
}
