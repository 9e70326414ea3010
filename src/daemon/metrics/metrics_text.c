#include "metrics_text.h"

#include "pairs.h"
#include "profile_tables.h"
#include "services.h"
#include "units.h"

#include <inttypes.h>

/* The first bound is about a microsecond, and the last about 34 s. */
#define FIRST_BUCKET 9
#define LAST_BUCKET 34

enum unit { COUNT, SECONDS, IS_ABSENT, IS_PRESENT };

/* Those that are one pair of the status each. One whose group of pairs is missing is left out. */
static const struct plain_metric {
	const char *name, *key;
	enum unit unit;
	const char *help;
} plain_metrics[] = {
	{"up", "up", COUNT, "1 while the recorder runs, and 0 once it has stopped."},
	{"triggers_suppressed_total", "triggers.suppressed", COUNT,
	 "Triggers that took no snapshot."},
	{"snapshots_saved_total", "snapshots.saved", COUNT, "Snapshots that were written."},
	{"snapshots_failed_total", "snapshots.failed", COUNT,
	 "Snapshots that could not be written."},
	{"hooks_failed_total", "hooks.failed", COUNT,
	 "Hooks that failed, timed out or did not run."},
	{"state_gaps_total", "state.gaps", COUNT, "Times that task names and mappings were lost."},
	{"bpf_runs_skipped_total", "skipped_runs", COUNT,
	 "Runs of BPF programs that the kernel skipped, which `lookback status` names."},
	{"programs", "programs.rings", COUNT, "Rings of programs that use the library."},
	{"programs_without_ring_total", "programs.without_ring", COUNT,
	 "Programs that could not make their rings."},
	{"streamed_events_total", "stream.events", COUNT, "Events that were written to segments."},
	{"streamed_events_lost_total", "stream.lost", COUNT,
	 "Events that are missing from the segments."},
	{"mirror_failures_total", "survival.failures", COUNT, "Passes of the mirror that failed."},
	{"config_reload_successful", "config.error", IS_ABSENT,
	 "0 if the latest reload was refused."},
	{"config_restart_needed", "config.restart", IS_PRESENT,
	 "1 if a changed setting waits for a restart."},
	{"cpu_seconds_total", "cpu_ns", SECONDS,
	 "CPU time of the recorder, its workers and its hooks."},
	{"memory_bytes", "memory_bytes", COUNT, "The recorder's own memory, beside the rings."},
};

static void add_label(struct bytes *text, const char *key, const char *value)
{
	char room[1024];
	bytes_printf(text, "%s=\"", key);
	for (const char *at = text_as_utf8(value ?: "", room, sizeof(room)); *at; at++) {
		if (strchr("\\\"\n", *at))
			bytes_append(text, "\\", 1);
		bytes_append(text, *at == '\n' ? "n" : at, 1);
	}
	bytes_append(text, "\"", 1);
}

/* A metric whose samples are being written. They have a label with this key, if it has one. */
struct metric {
	struct bytes *text;
	const char *name, *key;
	const char *second_key, *second_label; /* if set */
	const char *container;		       /* a third label, unless it is NULL or empty */
};

static struct metric begin(struct bytes *text, const char *name, const char *key, const char *type,
			   const char *help)
{
	if (!type)
		type = strstr(name, "_total") ? "counter" : "gauge";
	bytes_printf(text, METRICS_FIRST_WORDS "%s %s\n# TYPE lookback_%s %s\n", name, help, name,
		     type);
	return (struct metric){.text = text, .name = name, .key = key};
}

static void add_sample(struct metric metric, const char *label, const char *suffix,
		       const char *bound, enum unit unit, uint64_t value)
{
	struct bytes *text = metric.text;
	bytes_printf(text, "lookback_%s%s%s", metric.name, suffix, metric.key ? "{" : "");
	if (metric.key)
		add_label(text, metric.key, label);
	if (metric.second_key) {
		bytes_printf(text, ",");
		add_label(text, metric.second_key, metric.second_label);
	}
	if (metric.container && *metric.container) {
		bytes_printf(text, ",");
		add_label(text, "container", metric.container);
	}
	if (bound)
		bytes_printf(text, ",le=\"%s\"", bound);
	bytes_printf(text, metric.key ? "} " : " ");
	if (unit == SECONDS)
		bytes_printf(text, "%s\n", seconds_text(value).text);
	else
		bytes_printf(text, "%" PRIu64 "\n", value);
}

static void add_value(struct metric metric, const char *label, enum unit unit, uint64_t value)
{
	add_sample(metric, label, "", NULL, unit, value);
}

static void add_single(struct bytes *text, const char *name, enum unit unit, uint64_t value,
		       const char *help)
{
	add_value(begin(text, name, NULL, NULL, help), NULL, unit, value);
}

static void add_histogram(struct metric metric, const char *label,
			  const struct histogram *histogram)
{
	uint64_t count = 0;
	for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++) {
		count += histogram->buckets[bucket];
		if (bucket >= FIRST_BUCKET && bucket <= LAST_BUCKET)
			add_sample(metric, label, "_bucket", seconds_text(2ULL << bucket).text,
				   COUNT, count);
	}
	add_sample(metric, label, "_bucket", "+Inf", COUNT, count);
	add_sample(metric, label, "_sum", NULL, SECONDS, histogram->total_ns);
	add_sample(metric, label, "_count", NULL, COUNT, count);
}

static void add_latencies(struct bytes *text, const struct latency *latency,
			  const struct program_totals *programs)
{
	unsigned kinds = (latency ? latency->settings.kinds : 0) | KIND_BIT(LATENCY_SPAN);
	struct metric metric = begin(text, "latency_seconds", "kind", "histogram",
				     "Every wait, handler and span that is measured.");
	each_profiled_kind(kind) {
		struct histogram sum = profile_total(latency, kind);
		if (kind == LATENCY_SPAN)
			histogram_add(&sum, &programs->all_spans);
		if (kinds & KIND_BIT(kind))
			add_histogram(metric, kind_facts(kind)->name, &sum);
	}
	metric = begin(text, "latency_missed_total", "kind", NULL,
		       "Those that are missing from the histograms.");
	each_profiled_kind(kind)
		if (kinds & KIND_BIT(kind))
			add_value(metric, kind_facts(kind)->name, COUNT,
				  profile_total(latency, kind).missed);
}

/* All spans and timed functions of one name are one series. `sum` has the spans. */
static void add_span(struct metric metric, struct name_table *written,
		     const struct latency *latency, const char *name, struct histogram sum)
{
	if (name_table_find(written, name) != NO_INDEX)
		return;
	metric.text->failed |= name_table_add(written, name) == NO_INDEX;
	for (size_t i = 0; latency && i < latency->config->spans.count; i++)
		for (size_t stripe = 0; stripe < CALL_STRIPES; stripe++)
			if (strcmp(latency->config->spans.items[i].name, name) == 0)
				histogram_add(&sum, &latency->control->calls[stripe][i]);
	add_histogram(metric, name, &sum);
}

static void add_spans(struct bytes *text, const struct latency *latency,
		      const struct program_totals *programs)
{
	size_t timed_count = latency ? latency->config->spans.count : 0;
	if (!programs->spans.count && !timed_count)
		return;
	AUTO_VALUE(name_table_clear) struct name_table written = {0};
	struct metric metric = begin(text, "span_seconds", "span", "histogram",
				     "Programs' spans and timed functions, by name.");
	for (size_t i = 0; i < programs->spans.count; i++)
		add_span(metric, &written, latency, programs->names.names.items[i],
			 programs->spans.items[i].histogram);
	for (size_t i = 0; i < timed_count; i++)
		add_span(metric, &written, latency, latency->config->spans.items[i].name,
			 (struct histogram){0});
}

static void add_stalls(struct bytes *text, const struct bytes *status, const char *name,
		       enum unit unit, const char *help)
{
	struct cursor pairs = cursor_over(status->data, status->size);
	struct metric metric = {0};
	for (const char *service; (service = pairs_next(&pairs, "stalls.service"));) {
		if (!metric.text)
			metric = begin(text, name, "service", NULL, help);
		metric.container = pairs_next(&pairs, "stalls.container");
		metric.second_key = "cause";
		metric.second_label = pairs_next(&pairs, "stalls.cause");
		const char *value =
			pairs_next(&pairs, unit == SECONDS ? "stalls.ns" : "stalls.count");
		add_value(metric, service, unit, strtoull(value ?: "0", NULL, 10));
	}
}

enum service_figure { ALL_REPLIES, HELD_REPLIES, USUAL_TIME };

static void add_services(struct bytes *text, const struct request_tables *tables)
{
	static const struct {
		const char *name, *type, *help;
	} figures[] = {
		[ALL_REPLIES] = {"request_seconds", "histogram",
				 "From a request's arrival to its reply, but for held replies."},
		[HELD_REPLIES] =
			{"requests_held_total", NULL,
			 "Replies that were held back with nothing to do, as long polls are."},
		[USUAL_TIME] = {"request_usual_seconds", NULL,
				"What 99% of requests usually stay under."},
	};
	for (size_t figure = 0; figure < ARRAY_SIZE(figures); figure++) {
		struct metric metric = {0};
		for (uint32_t index = 0; index < SERVICES_MAX; index++) {
			const struct service *service = service_entry(tables, index);
			if (!service || service->kind != LATENCY_REQUEST ||
			    !service->has_answered || !service_is_named(service))
				continue;
			if (!metric.text)
				metric = begin(text, figures[figure].name, "process",
					       figures[figure].type, figures[figure].help);
			metric.second_key = "address";
			metric.second_label = service->address;
			metric.container = service->container;
			struct histogram total = service_total(tables, index);
			uint64_t held = 0;
			for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++)
				held += service->held.buckets[bucket];
			if (figure == ALL_REPLIES)
				add_histogram(metric, service->process, &total);
			else if (figure == HELD_REPLIES)
				add_value(metric, service->process, COUNT, held);
			else
				add_value(metric, service->process, SECONDS, service->usual_ns);
		}
	}
}

static void add_trigger_count(struct metric metric, const struct bytes *status, const char *kind)
{
	struct error key;
	error_set(&key, "triggers.%s", kind);
	add_value(metric, kind, COUNT, pairs_number(status, key.message));
}

static void add_triggers(struct bytes *text, const struct bytes *status)
{
	struct metric metric =
		begin(text, "triggers_total", "kind", NULL, "Triggers that took a snapshot.");
	each_profiled_kind(kind)
		add_trigger_count(metric, status, kind_facts(kind)->name);
	add_trigger_count(metric, status, kind_facts(LATENCY_CRASH)->name);
	add_trigger_count(metric, status, "event");
	add_trigger_count(metric, status, "program");
}

static bool is_shown(const struct summary *summary, unsigned stream)
{
	return summary->streams[stream].rings && !stream_is(stream, STREAM_IS_PRIVATE);
}

static void add_streams(struct bytes *text, const struct summary *summary, uint64_t programs_lost)
{
	struct stream_summary total = summary_total(summary);
	add_single(text, "history_seconds", SECONDS, summary_history_ns(summary, &total),
		   "How far back a snapshot would be complete.");
	add_single(text, "ring_bytes", COUNT, total.capacity_bytes, "The kernel's rings together.");
	struct metric metric = begin(text, "source_history_seconds", "source", NULL,
				     "How far back each source reaches.");
	for (unsigned id = STREAM_SCHED; id < STREAM_END; id++)
		if (is_shown(summary, id))
			add_value(metric, stream_name(id), SECONDS,
				  summary_history_ns(summary, &summary->streams[id]));
	metric = begin(text, "events_lost_total", "source", NULL, "Events that were never stored.");
	for (unsigned id = STREAM_SCHED; id < STREAM_END; id++)
		if (is_shown(summary, id) || id == STREAM_APP)
			add_value(metric, stream_name(id), COUNT,
				  id == STREAM_APP ? programs_lost : summary->streams[id].lost);
}

static void add_identity(struct bytes *text, const struct summary *summary)
{
	begin(text, "info", NULL, NULL, "The recorder and its machine.");
	bytes_printf(text, "lookback_info{");
	add_label(text, "version", summary->version);
	add_label(text, ",kernel", summary->kernel);
	add_label(text, ",boot_id", summary->boot_id);
	bytes_printf(text, "} 1\n");
	add_single(text, "updated_timestamp_seconds", SECONDS, summary->end_wall_ns,
		   "When these figures were taken.");
	add_single(text, "uptime_seconds", SECONDS, summary->end_ns - summary->started_ns,
		   "For how long it has been recording.");
	add_single(text, "warnings", COUNT, summary->notice_count,
		   "Things that cannot be recorded, which `lookback status` names.");
}

void metrics_text(const struct bytes *status, const struct latency *latency,
		  const struct program_totals *programs, struct bytes *text)
{
	struct summary summary = summary_decode(status);
	add_identity(text, &summary);
	for (const struct plain_metric *metric = plain_metrics;
	     metric < plain_metrics + ARRAY_SIZE(plain_metrics); metric++) {
		bool is_there = pairs_text(status, metric->key);
		if (metric->unit >= IS_ABSENT)
			add_single(text, metric->name, COUNT,
				   is_there == (metric->unit == IS_PRESENT), metric->help);
		else if (is_there)
			add_single(text, metric->name, metric->unit,
				   pairs_number(status, metric->key), metric->help);
	}
	add_triggers(text, status);
	add_streams(text, &summary, programs->lost);
	add_stalls(text, status, "stalls_total", COUNT,
		   "Stalls that have ended and been explained.");
	add_stalls(text, status, "stalled_seconds_total", SECONDS, "The time that those took.");
	add_latencies(text, latency, programs);
	add_spans(text, latency, programs);
	if (latency)
		add_services(text, &latency->requests);
}
