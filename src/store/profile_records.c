#include "profile_records.h"

#include <stdio.h>

/* Past this many rows, programs' spans count in the histogram alone. */
#define SPAN_ROWS_MAX 16384
#define COPY_TRIES 1000

void histogram_add(struct histogram *sum, const volatile struct histogram *part)
{
	sum->total_ns += part->total_ns;
	sum->missed += part->missed;
	sum->dropped += part->dropped;
	for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++)
		sum->buckets[bucket] += part->buckets[bucket];
}

/* The sum is negative only if a CPU's page is missing. */
static uint64_t not_below_zero(uint64_t count)
{
	return count > INT64_MAX ? 0 : count;
}

static void add_histograms(const struct profile_pages *pages, struct profile_facts *facts)
{
	struct histogram sum = {0};
	vec_each(page, &pages->all)
		if ((*page)->header.stream == STREAM_HISTOGRAMS)
			histogram_add(&sum, (const struct histogram *)(*page)->data +
						    profile_place(facts->kind));
	facts->total_ns = not_below_zero(facts->total_ns + sum.total_ns);
	facts->missed = not_below_zero(facts->missed + sum.missed);
	facts->dropped = not_below_zero(facts->dropped + sum.dropped);
	for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++)
		facts->buckets[bucket] =
			not_below_zero(facts->buckets[bucket] + sum.buckets[bucket]);
}

/* The loads of the version pair with the stores in table_attempt() and table_fill(). */
static bool copy_row(const struct row *live, struct row *copy)
{
	for (int try = 0; try < COPY_TRIES; try++) {
		uint32_t version = __atomic_load_n(&live->version, __ATOMIC_ACQUIRE);
		*copy = *live;
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
		if (!(version & ROW_IS_CHANGING) &&
		    (__atomic_load_n(&live->version, __ATOMIC_RELAXED) | ROW_IS_HELD) ==
			    (version | ROW_IS_HELD))
			return true;
	}
	return false;
}

static void append_row(const char *const *span_names, const struct row *row, bool by_process,
		       struct bytes *records)
{
	const struct occurrence *what = &row->worst.what;
	char name[APP_NAME_MAX_BYTES + 1];
	const char *span = span_names[what->key % FUNCTION_SPANS_MAX];
	if (what->kind == LATENCY_SPAN)
		snprintf(name, sizeof(name), "%s", span ? span : "");
	else
		snprintf(name, sizeof(name), "%.*s", OCCURRENCE_NAME_BYTES - 1, what->name);
	char comm[COMM_BYTES];
	snprintf(comm, sizeof(comm), "%.*s", COMM_BYTES - 1, row->worst.comm);
	if (by_process)
		snprintf(name, sizeof(name), "%.*s", COMM_BYTES - 1, row->worst.process);
	bool has_address = !by_process && kind_facts(what->kind)->key == KEY_ADDRESS;
	state_record_append(
		records,
		&(struct state_record){.type = STATE_OFFENDER,
				       .time_ns = row->worst_end_ns,
				       .offender = {.kind = what->kind,
						    .by_process = by_process,
						    .key = has_address ? row->key : 0,
						    .count = row->count,
						    .total_ns = row->total_ns,
						    .max_ns = what->duration_ns,
						    .pid = what->pid,
						    .tid = what->tid},
				       .text = {name, comm},
				       .kernel_frames = LESSER(what->kernel_frames, ROW_FRAMES),
				       .frames = row->frames});
}

static const char *name_at(const struct state *state, uint32_t tid, uint64_t time_ns)
{
	const struct thread *thread = state_thread(state, tid, time_ns);
	return thread && thread->named ? thread->name : "";
}

static void add_span(const struct gathered_ring *gathered, const struct span_total *span,
		     const struct state *state, struct profile_facts *profile,
		     struct bytes *records)
{
	const struct app_histogram *histogram = &span->histogram;
	uint64_t count = 0, end_ns = histogram->max_end_ns;
	for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++) {
		count += histogram->buckets[bucket];
		profile->buckets[bucket] += histogram->buckets[bucket];
	}
	profile->total_ns += histogram->total_ns;
	if (!records)
		profile->dropped += count;
	if (!records || !count)
		return;
	uint32_t tid = program_host_tid(gathered, state, histogram->max_tid, end_ns);
	struct state_record row = {.type = STATE_OFFENDER,
				   .time_ns = end_ns,
				   .offender = {.kind = LATENCY_SPAN,
						.count = count,
						.total_ns = histogram->total_ns,
						.max_ns = histogram->max_ns,
						.pid = gathered->pid,
						.tid = tid},
				   .text = {span->name, name_at(state, tid, end_ns)}};
	state_record_append(records, &row);
	row.offender.by_process = true;
	row.text[0] = name_at(state, gathered->pid, end_ns);
	state_record_append(records, &row);
}

static void add_spans(const struct program_rings *programs, const struct state *state,
		      struct profile_facts *profile, struct bytes *records)
{
	size_t rows = 0;
	vec_each(gathered, &programs->all) {
		profile->missed += gathered->ring.spans_untracked;
		vec_each(span, &gathered->ring.spans)
			add_span(gathered, span, state, profile,
				 rows++ < SPAN_ROWS_MAX ? records : NULL);
	}
}

void profile_records(const struct profile_pages *pages, const struct bytes *described,
		     const struct program_rings *programs, const struct state *state,
		     uint64_t time_ns, struct bytes *records)
{
	const char *span_names[FUNCTION_SPANS_MAX] = {0};
	struct cursor cursor = cursor_over(described->data, described->size);
	for (struct state_record record; state_record_next(&cursor, &record) > 0;) {
		if (record.type == STATE_DEFINITION && strchr(record.text[0], ':'))
			span_names[(record.definition.id - 1) / 2 % FUNCTION_SPANS_MAX] =
				strchr(record.text[0], ':') + 1;
		if (record.type != STATE_PROFILE || !kind_is(record.profile.kind, KIND_HAS_PROFILE))
			continue;
		record.time_ns = time_ns;
		add_histograms(pages, &record.profile);
		if (record.profile.kind == LATENCY_SPAN)
			add_spans(programs, state, &record.profile, records);
		state_record_append(records, &record);
	}
	vec_each(entry, &pages->all) {
		const struct page *page = *entry;
		for (size_t i = 0; page->header.stream == STREAM_TABLES && i < ROWS_PER_PAGE; i++) {
			const struct row *live = (const struct row *)page->data + i;
			struct row row;
			if (live->epoch && copy_row(live, &row) && row.epoch == pages->epoch &&
			    kind_is(row.worst.what.kind, KIND_HAS_PROFILE))
				append_row(span_names, &row,
					   (page->header.sequence - 1) / TABLE_PAGES % 2, records);
		}
	}
}
