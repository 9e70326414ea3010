#include "html_data.h"

#include "html_moments.h"
#include "html_samples.h"
#include "html_stories.h"
#include "item.h"
#include "precedence.h"
#include "span_pairs.h"

#define SPANS_MAX 20000
#define REQUESTS_MAX 3000
#define LATENCIES_MAX 5000
#define GAPS_MAX 1000

enum mark_sort { SPANS, REQUESTS, LATENCIES, MARK_SORT_END };

struct gathering {
	struct html_scene scene;
	struct reader *reader; /* of the main file */
	struct html_stories stories;
	struct html_moments moments;
	struct html_lanes lanes;
	struct html_marks marks[MARK_SORT_END];
	struct span_pairs pairs;
	VEC(struct gap) gaps;
	const struct state *main_state; /* as the events of the pass have it */
	bool is_first_pass;
};

static void gathering_clear(struct gathering *gathering)
{
	html_stories_clear(&gathering->stories);
	html_moments_clear(&gathering->moments);
	html_lanes_clear(&gathering->lanes);
	for (size_t i = 0; i < MARK_SORT_END; i++)
		vec_clear(&gathering->marks[i].all);
	span_pairs_clear(&gathering->pairs);
	vec_clear(&gathering->gaps);
	evidence_clear(&gathering->scene.evidence);
	tree_clear(&gathering->scene.stacks);
	html_windows_clear(&gathering->scene.windows);
	idmap_clear(&gathering->scene.story_tids);
	reader_free(gathering->reader);
}

static void take_occurrence(struct gathering *gathering, const struct event *event)
{
	struct html_scene *scene = &gathering->scene;
	const struct occurrence *what = &event->occurrence;
	scene->failed |= !evidence_add(&scene->evidence, event);
	/* Those that are a thread's state are in its lane already. */
	if (!kind_is(what->kind, KIND_HAS_PROFILE) || kind_is(what->kind, KIND_HAS_SERVICES) ||
	    what->kind == LATENCY_RUNQ || what->kind == LATENCY_BLOCKED ||
	    what->kind == LATENCY_SPAN || (what->flags & OCCURRENCE_IS_SUM) ||
	    !scene_has_task(scene, what->pid, what->tid))
		return;
	struct html_mark mark = mark_of_occurrence(scene, event);
	if (kind_facts(what->kind)->of_machine || (what->flags & OCCURRENCE_IN_SCOPE))
		html_moments_offer(scene, &gathering->moments, mark, false);
	if (what->tid && what->tid != ID_UNKNOWN)
		html_marks_add(scene, &gathering->marks[LATENCIES], mark);
}

static int read_latencies(struct gathering *gathering, struct error *err)
{
	struct html_scene *scene = &gathering->scene;
	reader_rewind(gathering->reader, 1U << STREAM_LATENCY);
	reader_select(gathering->reader, 0, UINT64_MAX);
	int r;
	for (const struct event *event;
	     (r = reader_next(gathering->reader, &event, err)) == 0 && event;)
		if (event_is_occurrence(event))
			take_occurrence(gathering, event);
	evidence_sort(&scene->evidence);
	slow_requests_keep_last(&scene->evidence.requests, reader_extent(gathering->reader).end_ns);
	vec_each(request, &scene->evidence.requests) {
		if (!scene_has_task(scene, request->stall.pid, request->stall.tid))
			continue;
		struct html_mark mark = mark_of_request(scene, request);
		html_moments_offer(scene, &gathering->moments, mark, false);
		html_moments_offer(scene, &gathering->moments, mark, true);
		html_marks_add(scene, &gathering->marks[REQUESTS], mark);
	}
	return r;
}

static void on_span(void *context, const struct stall *span)
{
	struct gathering *gathering = context;
	struct html_scene *scene = &gathering->scene;
	if (!scene_has_task(scene, span->pid, span->tid))
		return;
	if (gathering->is_first_pass)
		html_moments_offer(scene, &gathering->moments, mark_of_stall(scene, span), false);
	else
		html_marks_add(scene, &gathering->marks[SPANS], mark_of_stall(scene, span));
}

static void on_segment(void *context, uint32_t tid, const struct segment *segment)
{
	struct gathering *gathering = context;
	struct html_scene *scene = &gathering->scene;
	if (!gathering->is_first_pass) {
		html_lanes_add(scene, &gathering->lanes, tid, segment);
		return;
	}
	uint64_t runnable_ns = html_lanes_count(scene, &gathering->lanes, tid, segment);
	if (runnable_ns)
		html_moments_offer_wait(scene, &gathering->moments, LATENCY_RUNQ, tid,
					(struct interval){runnable_ns, segment->time.start_ns});
	if ((segment->activity == ACTIVITY_BLOCKED || segment->activity == ACTIVITY_IO) &&
	    !segment->is_open)
		html_moments_offer_wait(scene, &gathering->moments, LATENCY_BLOCKED, tid,
					segment->time);
}

static bool on_event(void *context, const struct event *event)
{
	struct gathering *gathering = context;
	struct html_scene *scene = &gathering->scene;
	/* Spans are those of the main file, as threads' states are. */
	if (event->type == EVENT_APP && event->state == gathering->main_state)
		scene->failed |= !span_pairs_add(&gathering->pairs, event);
	if (gathering->is_first_pass) {
		if (event_has_other(event))
			html_windows_count(&scene->windows, event->time_ns);
	} else if (event->time_ns >= scene->all.start_ns &&
		   export_has_event(scene->export, event)) {
		if (event->type != EVENT_GAP)
			scene->export->events++;
		else if (gathering->gaps.count < GAPS_MAX)
			scene->failed |= !vec_push(&gathering->gaps, event->gap);
	}
	return !scene->failed;
}

static int walk(struct gathering *gathering, struct reader *reader, struct error *err)
{
	struct html_scene *scene = &gathering->scene;
	/* From before the chosen times, since what a thread was doing began earlier. */
	reader_select(reader, 0, scene->export->to_ns);
	gathering->main_state = reader_state(reader);
	gathering->pairs = (struct span_pairs){0, on_span, gathering};
	interval_list times = {&scene->history, 1};
	int r = history_walk(reader, &times,
			     &(struct history_listener){on_event, on_segment, gathering}, err);
	span_pairs_finish(&gathering->pairs, scene->evidence.state, scene->all.end_ns);
	span_pairs_clear(&gathering->pairs);
	return r;
}

static int gather(struct gathering *gathering, struct error *err)
{
	struct html_scene *scene = &gathering->scene;
	int r = reader_open(reader_parts(scene->export->reader)->main->path, &gathering->reader,
			    err);
	if (r < 0)
		return r;
	scene->evidence = (struct evidence){.state = reader_state(gathering->reader),
					    .precedence = precedence};
	r = html_stories_find(scene, &gathering->stories, gathering->reader, err);
	html_moments_start(scene, &gathering->moments);
	r = r < 0 ? r : read_latencies(gathering, err);
	reader_rewind(gathering->reader,
		      1U << STREAM_SCHED | 1U << STREAM_APP | 1U << STREAM_SPANS);
	gathering->is_first_pass = true;
	r = r < 0 ? r : walk(gathering, gathering->reader, err);
	gathering->is_first_pass = false;
	html_stories_add_windows(scene, &gathering->stories);
	html_moments_add_windows(scene, &gathering->moments);
	html_windows_settle(&scene->windows);
	html_lanes_plan(scene, &gathering->lanes);
	return r < 0 ? r : walk(gathering, scene->export->reader, err);
}

static void write_kinds(struct json *json)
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

static void write_item(void *context, const struct item *item)
{
	struct json *json = context;
	if (strcmp(item->name, "lookback:offender") == 0)
		return;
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

static void write_times(const struct gathering *gathering, struct json *json)
{
	const struct html_scene *scene = &gathering->scene;
	struct interval all = scene->all, known = overlap_of(scene->history, all);
	json_number(json, "start_seconds", all.start_ns / NS_PER_S);
	json_number(json, "start_ns", all.start_ns % NS_PER_S);
	json_number(json, "length", length_of(all));
	json_number(json, "wall_ms", state_wall_ns(scene->evidence.state, all.end_ns) / NS_PER_MS);
	json_open(json, "known", "{");
	scene_json_time(scene, json, known);
	json_close(json, "}");
	json_open(json, "windows", "[");
	vec_each(window, &scene->windows.chosen) {
		json_open(json, NULL, "{");
		scene_json_time(scene, json, *window);
		json_close(json, "}");
	}
	json_close(json, "]");
	json_open(json, "gaps", "[");
	vec_each(gap, &gathering->gaps) {
		json_open(json, NULL, "{");
		scene_json_time(scene, json,
				overlap_of((struct interval){gap->since_ns, gap->until_ns}, all));
		json_number(json, "events", gap->events);
		json_string(json, "stream", stream_name(gap->stream));
		json_string(json, "cause", gap->is_lost ? "lost" : "overwritten");
		json_close(json, "}");
	}
	json_close(json, "]");
}

static void write_marks(struct gathering *gathering, struct json *json)
{
	uint64_t left_out = 0;
	json_open(json, "marks", "[");
	for (struct html_marks *marks = gathering->marks; marks < gathering->marks + MARK_SORT_END;
	     marks++) {
		html_marks_write(&gathering->scene, json, marks);
		left_out += marks->left_out;
		vec_each(mark, &marks->all)
			html_lanes_name(&gathering->scene, &gathering->lanes, mark->tid,
					mark->time.end_ns);
	}
	json_close(json, "]");
	json_number(json, "marks_left_out", left_out);
}

int html_data_write(struct export *export, struct json *json, struct error *err)
{
	const struct summary *summary = reader_summary(export->reader);
	struct interval all = {export_start_ns(export), export_end_ns(export)};
	struct interval history = {export_switches_from_ns(export),
				   summary_switches_until_ns(summary)};
	AUTO_VALUE(gathering_clear)
	struct gathering gathering = {
		.scene = {.export = export,
			  .all = all,
			  .history = overlap_of(history, (struct interval){0, all.end_ns}),
			  .stacks = html_stacks_new(),
			  .windows.all = all},
		.marks = {[SPANS] = {SPANS_MAX},
			  [REQUESTS] = {REQUESTS_MAX},
			  [LATENCIES] = {LATENCIES_MAX}}};
	struct html_scene *scene = &gathering.scene;
	int r = gather(&gathering, err);
	if (r < 0)
		return r;
	json_open(json, NULL, "{");
	json_string(json, "kernel", summary->kernel);
	json_number(json, "events", export->events);
	write_times(&gathering, json);
	html_stories_write(scene, &gathering.lanes, json, &gathering.stories);
	html_moments_write(scene, json, &gathering.moments);
	write_marks(&gathering, json);
	r = html_samples_write(scene, &gathering.lanes, json, err);
	html_lanes_write(scene, json, &gathering.lanes);
	write_kinds(json);
	json_open(json, "items", "[");
	scene->failed |= !items_describe(export, write_item, json);
	json_close(json, "]");
	html_stacks_write(&scene->stacks, json);
	json_close(json, "}");
	bool failed = scene->failed || scene->windows.failed || scene->stacks.is_out_of_memory ||
		      gathering.lanes.pool.failed;
	return r == 0 && failed ? fail_memory(err) : r;
}
