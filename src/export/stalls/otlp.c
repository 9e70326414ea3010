/*
 * OTLP/JSON: one request of traces, with a trace for each stall. The threads of its chain are spans
 * within each other. A thread's share need not be one stretch, so its span is placed at the end.
 */
#include "formatted.h"
#include "stall_rows.h"
#include "stalls_export.h"

#include <inttypes.h>

#define SPAN_KIND_INTERNAL 1
#define SPAN_KIND_SERVER 2

/* Its JSON has 64-bit numbers as strings. */
static void json_long(struct json *json, const char *key, uint64_t value)
{
	json_string(json, key, formatted("%" PRIu64, value).text);
}

static void open_attribute(struct json *json, const char *key)
{
	json_open(json, NULL, "{");
	json_string(json, "key", key);
	json_open(json, "value", "{");
}

static void close_attribute(struct json *json)
{
	json_close(json, "}");
	json_close(json, "}");
}

/* These two leave out what is not known. */
static void add_text(struct json *json, const char *key, const char *text)
{
	if (!*text)
		return;
	open_attribute(json, key);
	json_string(json, "stringValue", text);
	close_attribute(json);
}

static void add_number(struct json *json, const char *key, uint64_t number)
{
	if (!number)
		return;
	open_attribute(json, key);
	json_long(json, "intValue", number);
	close_attribute(json);
}

static void write_resource(struct json *json, const struct stall_row *row)
{
	json_open(json, "resource", "{");
	json_open(json, "attributes", "[");
	add_text(json, "service.name", *row->process ? row->process : "unknown_service");
	add_text(json, "host.name", row->hostname);
	add_text(json, "os.type", "linux");
	add_number(json, "process.pid", row->pid);
	add_text(json, "process.executable.name", row->process);
	add_text(json, "container.id", row->container_id);
	add_text(json, *row->pod ? "k8s.container.name" : "container.name", row->container_name);
	add_text(json, "k8s.pod.name", row->pod);
	add_text(json, "k8s.namespace.name", row->namespace);
	add_text(json, "lookback.unit", row->unit);
	add_text(json, "lookback.boot_id", row->boot_id);
	json_close(json, "]");
	json_close(json, "}");
}

/* The stall's own is the first. Ids follow from the stall's, so a second export repeats them. */
static struct hex_text span_id(const struct stall_row *row, size_t depth)
{
	return hex_text(depth ? hash_words((uint64_t[]){row->id, depth}, 2) | 1 : row->id);
}

/* Leaves its attributes open. */
static void open_span(struct json *json, const struct stall_row *row, size_t depth,
		      const char *name, uint64_t ns)
{
	uint64_t end_ns = row->wall_ns + row->duration_ns;
	bool is_request = !depth && strcmp(row->kind, kind_facts(LATENCY_REQUEST)->name) == 0;
	json_open(json, NULL, "{");
	json_string(
		json, "traceId",
		formatted("%s%s", hex_text(hash_text(0, row->boot_id)).text, hex_text(row->id).text)
			.text);
	json_string(json, "spanId", span_id(row, depth).text);
	if (depth)
		json_string(json, "parentSpanId", span_id(row, depth - 1).text);
	json_string(json, "name", name);
	json_number(json, "kind", is_request ? SPAN_KIND_SERVER : SPAN_KIND_INTERNAL);
	json_long(json, "startTimeUnixNano", end_ns - ns);
	json_long(json, "endTimeUnixNano", end_ns);
	json_open(json, "attributes", "[");
}

static void close_span(struct json *json)
{
	json_close(json, "]");
	json_close(json, "}");
}

static void add_code(struct json *json, const char *function, const char *file, uint64_t line)
{
	add_text(json, "code.function.name", function);
	add_text(json, "code.file.path", file);
	add_number(json, "code.line.number", line);
}

static void write_stall_span(struct json *json, const struct stall_row *row)
{
	open_span(json, row, 0,
		  formatted("%s %s", row->kind, row->port || !*row->name ? row->service : row->name)
			  .text,
		  row->duration_ns);
	add_text(json, "lookback.id", hex_text(row->id).text);
	add_text(json, "lookback.fingerprint", hex_text(row->fingerprint).text);
	add_text(json, "lookback.cause", row->cause);
	add_text(json, "lookback.verdict", row->verdict);
	add_text(json, "lookback.advice", row->advice);
	add_text(json, "lookback.snapshot", row->path);
	add_text(json, "lookback.peer", row->peer);
	add_number(json, "lookback.victims", row->victims);
	add_number(json, "lookback.open", row->open);
	add_number(json, "server.port", row->port);
	close_span(json);
}

static void write_chain(struct json *json, const struct stall_row *row)
{
	uint64_t ns = row->duration_ns;
	for (size_t i = 0; i < row->link_count; i++) {
		const struct row_link *link = &row->links[i];
		ns = LESSER(ns, link->duration_ns);
		open_span(json, row, i + 1, *link->thread_name ? link->thread_name : "thread", ns);
		add_number(json, "thread.id", link->tid);
		add_text(json, "thread.name", link->thread_name);
		add_number(json, "process.pid", link->pid);
		add_text(json, "process.executable.name", link->process);
		add_text(json, "lookback.waiting_for", link->waiting_for);
		add_code(json, link->function, link->file, link->line);
		close_span(json);
	}
	open_span(json, row, row->link_count + 1, stall_row_title(row).message,
		  LESSER(ns, row->cause_ns));
	add_text(json, "lookback.cause", row->cause);
	add_text(json, "lookback.detail", row->cause_detail);
	add_text(json, "thread.name", row->cause_thread_name);
	add_code(json, row->cause_function, row->cause_file, row->cause_line);
	close_span(json);
}

static void write_stall(void *context, const struct stall_row *row)
{
	struct json *json = context;
	json_open(json, NULL, "{");
	write_resource(json, row);
	json_open(json, "scopeSpans", "[");
	json_open(json, NULL, "{");
	json_open(json, "scope", "{");
	json_string(json, "name", "lookback");
	json_string(json, "version", LOOKBACK_VERSION);
	json_close(json, "}");
	json_open(json, "spans", "[");
	write_stall_span(json, row);
	write_chain(json, row);
	json_close(json, "]");
	json_close(json, "}");
	json_close(json, "]");
	json_close(json, "}");
}

static int write_otlp(struct export *export, struct error *err)
{
	struct json json = {.out = export->out};
	json_open(&json, NULL, "{");
	json_open(&json, "resourceSpans", "[");
	int64_t count = export_each_stall(export, write_stall, &json, err);
	if (count < 0) {
		export->out->used = 0;
		return (int)count;
	}
	json_close(&json, "]");
	json_close(&json, "}");
	export->events = (uint64_t)count;
	return 0;
}

const struct exporter export_otlp = {.name = "otlp",
				     .endings = ".otlp.json .otlp ",
				     .has_only_stalls = true,
				     .is_text = true,
				     .write = write_otlp};
