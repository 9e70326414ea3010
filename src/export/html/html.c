/* One page that needs nothing else: the HTML, CSS and scripts beside this file, with the
 * recording's data as JSON. */
#include "advice.h"
#include "explain_folder.h"
#include "fileio.h"
#include "html_timeline.h"
#include "item.h"
#include "verdict.h"
#include "weights.h"

#include <sys/mman.h>

/* A frame with less of the whole is drawn as part of its caller. */
#define FLAME_LEAST_SHARE 2000
#define FLAME_NODES_MAX 20000
#define CHAIN_FRAMES_MAX 12

static const unsigned char page_html[] = {
#include "page_html.inc"
	0};
static const unsigned char page_css[] = {
#include "page_css.inc"
	0};
static const unsigned char page_js[] = {
#include "page_js.inc"
	0};

static void json_actor(struct json *json, const struct actor *actor)
{
	json_open(json, NULL, "{");
	json_string(json, "who", actor_text(actor).text);
	json_open(json, "stack", "[");
	const struct frame *frames = actor->stack.frames;
	size_t count = actor->stack.count, start = 0;
	/* The program's own frames say more, where there are any. */
	while (start < count && frames[start].kernel && !frames[count - 1].kernel)
		start++;
	for (size_t i = start; i < LESSER(start + CHAIN_FRAMES_MAX, count); i++) {
		char text[STATE_TEXT_MAX_BYTES + sizeof(struct source_text)];
		snprintf(text, sizeof(text), "%s%s", frames[i].function ?: "?",
			 frame_source_text(&frames[i]).text);
		json_string(json, NULL, text);
	}
	json_close(json, "]");
	json_close(json, "}");
}

static void json_stall(struct json *json, const struct export *export,
		       const struct explanation *explanation)
{
	const struct cause_tree *tree = &explanation->tree;
	struct interval time =
		overlap_of(stall_time(&explanation->found.stall),
			   (struct interval){export_start_ns(export), export_end_ns(export)});
	json_open(json, NULL, "{");
	json_string(json, "verdict", stall_verdict(explanation).text);
	json_string(json, "advice", stall_advice(explanation).text);
	json_number(json, "start", time.start_ns - export_start_ns(export));
	json_number(json, "length", length_of(time));
	json_open(json, "chain", "[");
	for (size_t i = 0; i < tree->chain_length; i++)
		json_actor(json, &tree->threads.items[i].actor);
	if (tree->cause.type->other_role == OTHER_HAS_THE_CPU)
		json_actor(json, &tree->cause.other);
	json_close(json, "]");
	json_close(json, "}");
}

/* The trigger's comes first, or else the longest. Returns that one. */
static const struct explanation *json_stalls(struct json *json, const struct export *export,
					     const struct findings *findings)
{
	const struct explanation *first = NULL;
	vec_each(explanation, &findings->stalls)
		if (stall_is_shown(export, explanation) &&
		    (!first || explanation->found.is_trigger))
			first = explanation;
	json_open(json, "stalls", "[");
	if (first)
		json_stall(json, export, first);
	vec_each(explanation, &findings->stalls)
		if (explanation != first && stall_is_shown(export, explanation))
			json_stall(json, export, explanation);
	json_close(json, "]");
	return first;
}

static int json_endings(struct json *json, struct reader *reader, const struct findings *findings,
			struct error *err)
{
	AUTO_VALUE(last_moments_clear) struct last_moments moments = {0};
	const struct summary *summary = reader_summary(reader);
	int r = summary->recovered ? last_moments_find(reader, &moments, err) : 0;
	json_open(json, "endings", "[");
	vec_each(crash, &findings->crashes)
		json_string(json, NULL, crash_verdict(crash).text);
	vec_each(moment, &moments.cpus)
		json_string(json, NULL, moment_verdict(moment).text);
	json_close(json, "]");
	return r;
}

/* For each frame: its parent's number, counted from 1, its name, its weight with its children's,
 * and whether it is the kernel's. */
static int json_flame(struct json *json, const struct export *export, bool is_off_cpu,
		      struct error *err)
{
	AUTO_VALUE(weights_clear) struct weights weights = {0};
	struct export copy = *export;
	int r = weights_gather(&copy, is_off_cpu, &weights, err);
	const struct stack_tree *tree = &weights.tree;
	AUTO_FREE uint64_t *totals = calloc(tree->nodes.count + 1, sizeof(*totals));
	AUTO_FREE uint32_t *numbers = calloc(tree->nodes.count + 1, sizeof(*numbers));
	if (r < 0 || !totals || !numbers)
		return r < 0 ? r : fail_memory(err);
	for (uint32_t node = (uint32_t)tree->nodes.count; node; node--) {
		const struct weight *own = vec_at(&weights.by_node, node);
		totals[node] += !own ? 0 : is_off_cpu ? own->amount : own->count;
		totals[tree_node(tree, node)->parent] += totals[node];
	}
	json_open(json, is_off_cpu ? "offcpu" : "cpu", "[");
	for (uint32_t node = 1, count = 0; node <= tree->nodes.count && count < FLAME_NODES_MAX;
	     node++) {
		const struct tree_node *own = tree_node(tree, node);
		if (totals[node] <= totals[0] / FLAME_LEAST_SHARE)
			continue;
		numbers[node] = ++count;
		char name[160];
		snprintf(name, sizeof(name), "%s",
			 tree_name(tree, tree->frames.items[own->frame].name));
		json_open(json, NULL, "[");
		json_number(json, NULL, numbers[own->parent]);
		json_string(json, NULL, name);
		json_number(json, NULL, totals[node]);
		json_number(json, NULL, tree->frames.items[own->frame].is_kernel);
		json_close(json, "]");
	}
	json_close(json, "]");
	return 0;
}

static void json_kinds(struct json *json)
{
	json_open(json, "kinds", "{");
	each_profiled_kind(kind) {
		json_open(json, kind_facts(kind)->name, "{");
		json_string(json, "measures", kind_facts(kind)->measures);
		json_number(json, "floor_ns",
			    (uint64_t)kind_facts(kind)->table_floor_us * NS_PER_US);
		json_close(json, "}");
	}
	json_close(json, "}");
}

static void json_item(void *context, const struct item *item)
{
	struct json *json = context;
	json_open(json, NULL, "{");
	json_string(json, "item", item->name + strlen("lookback:"));
	for (const struct value *value = item->values; value < item->values + item->count;
	     value++) {
		if (value->text)
			json_string(json, value->name, value->text);
		else
			json_number(json, value->name, value->bits);
	}
	json_close(json, "}");
}

static int write_data(struct export *export, struct json *json, struct error *err)
{
	AUTO(reader_free) struct reader *reader = NULL;
	AUTO_VALUE(findings_clear) struct findings findings = {0};
	const struct parts *parts = reader_parts(export->reader);
	int r = reader_open(parts->main->path, &reader, err);
	r = r < 0 ? r : explain(reader, NULL, &findings, err);
	if (r < 0)
		return r;
	json_open(json, NULL, "{");
	json_number(json, "start_ns", export_start_ns(export));
	json_number(json, "length_ns", export_end_ns(export) - export_start_ns(export));
	json_number(json, "wall_ms",
		    state_wall_ns(reader_state(reader), export_end_ns(export)) / NS_PER_MS);
	json_number(json, "stalls_found", findings.stalls.count);
	json_string(json, "kernel", reader_summary(reader)->kernel);
	r = html_timeline(export, &findings, json_stalls(json, export, &findings), json, err);
	r = r < 0 ? r : json_endings(json, reader, &findings, err);
	r = r < 0 ? r : json_flame(json, export, false, err);
	r = r < 0 ? r : json_flame(json, export, true, err);
	json_number(json, "events", export->events);
	json_kinds(json);
	json_open(json, "items", "[");
	if (r == 0 && !items_describe(export, json_item, json))
		r = fail_memory(err);
	json_close(json, "]");
	json_close(json, "}");
	return r;
}

/* Only a "<" could end the element that holds the data, and JSON has one only within a string. */
static void output_data(struct output *out, int fd)
{
	char block[4096];
	ssize_t size;
	for (off_t offset = 0; (size = pread(fd, block, sizeof(block), offset)) > 0;
	     offset += size) {
		for (const char *at = block, *end = block + size; at < end;) {
			const char *next = memchr(at, '<', (size_t)(end - at));
			output_long(out, at, (size_t)((next ? next : end) - at));
			output_raw(out, next ? "\\u003c" : "");
			at = next ? next + 1 : end;
		}
	}
}

static int write_page(struct export *export, struct error *err)
{
	AUTO_CLOSE int fd = memfd_create("lookback-page", MFD_CLOEXEC);
	if (fd < 0)
		return fail_memory(err);
	struct output data = {.fd = fd};
	int r = write_data(export, &(struct json){&data}, err);
	if (output_flush(&data) < 0)
		export->out->error = data.error;
	for (const char *at = (const char *)page_html; r == 0 && *at;) {
		const char *mark = strstr(at, "/*@");
		output_long(export->out, at, mark ? (size_t)(mark - at) : strlen(at));
		if (!mark)
			break;
		if (mark[3] == 'd')
			output_data(export->out, fd);
		else
			output_raw(export->out,
				   (const char *)(mark[3] == 'c' ? page_css : page_js));
		at = strchr(mark + 1, '/') + 1;
	}
	if (reader_parts(export->reader)->all.count > 1)
		error_set(&export->remark,
			  "the page's stalls, spans and threads' states are those of %s",
			  reader_parts(export->reader)->main->path);
	return r;
}

/* A folder's newest snapshot, such as that of the exit, may have come long after its stall. */
static int write_html(struct export *export, struct error *err)
{
	const struct parts *parts = reader_parts(export->reader);
	if (parts->all.count == 1)
		return write_page(export, err);
	AUTO_VALUE(folder_findings_clear) struct folder_findings all = {0};
	int r = explain_folder(export->reader, &all, err);
	const char *path = NULL;
	vec_each(explanation, &all.merged.stalls)
		if (!path && explanation->found.is_breach && stall_is_shown(export, explanation))
			path = explanation->path;
	if (r < 0 || !path || strcmp(path, parts->main->path) == 0)
		return r < 0 ? r : write_page(export, err);

	struct export one = *export;
	AUTO(reader_free) struct reader *reader = NULL;
	one.source = path;
	if ((r = export_reopen(&one, ~0U, &reader, err)) < 0)
		return r;
	reader_mark_gaps(one.reader = reader);
	r = write_page(&one, err);
	export->events = one.events;
	error_set(&export->remark, "the page shows %s, which has the longest stall", path);
	return r;
}

const struct exporter export_html = {"html", ".html .htm ", .write = write_html};
