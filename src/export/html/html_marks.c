#include "html_marks.h"

#include "profiles.h"
#include "request_output.h"

/* One that takes this part of the page can be seen from anywhere. */
#define LONG_DIVISOR 500

struct html_mark mark_of_stall(struct html_scene *scene, const struct stall *stall)
{
	return (struct html_mark){.time = stall_time(stall),
				  .tid = stall->tid,
				  .cpu = ID_UNKNOWN,
				  .kind = html_text(&scene->stacks, kind_facts(stall->kind)->name),
				  .name = html_text(&scene->stacks, stall->name),
				  .is_open = stall->is_open};
}

struct html_mark mark_of_request(struct html_scene *scene, const struct slow_request *request)
{
	struct html_mark mark = mark_of_stall(scene, &request->stall);
	struct recorded_service service = {.facts.port = request->facts.detail.port,
					   .process = request->stall.name,
					   .path = request->facts.path};
	mark.name = html_text(&scene->stacks, service_text(&service).message);
	mark.request = request->stall.kind == LATENCY_REQUEST ? request : NULL;
	return mark;
}

struct html_mark mark_of_occurrence(struct html_scene *scene, const struct event *event)
{
	const struct occurrence *what = &event->occurrence;
	const struct kind_facts *kind = kind_facts(what->kind);
	const struct symbol *caller =
		kind->key == KEY_ADDRESS
			? kernel_frame(event->state, what->key, event->time_ns).symbol
			: NULL;
	return (struct html_mark){
		.time = occurrence_time(event),
		.tid = what->tid,
		.cpu = event->cpu,
		.kind = html_text(&scene->stacks, kind->name),
		.name = html_text(&scene->stacks, caller ? caller->name : what->name),
		.stack = html_stack(&scene->stacks, &event->stack, event->state)};
}

static void write_request(struct json *json, const struct slow_request *request)
{
	const struct request_detail *detail = &request->facts.detail;
	json_open(json, "request", "{");
	json_string(json, "client", endpoint_text(&detail->peer).text);
	json_string(json, "stages", request_stages_text(request).message);
	json_string(json, "outcome", request_outcome_name(detail->outcome));
	json_string(json, "upstream", request->upstream.text);
	json_number(json, "usual_ns", detail->usual_ns);
	json_close(json, "}");
}

/* What is not known is left out. */
void html_mark_write(const struct html_scene *scene, struct json *json, const char *key,
		     const struct html_mark *mark)
{
	json_open(json, key, "{");
	scene_json_time(scene, json, mark->time);
	json_number(json, "kind", mark->kind);
	json_number(json, "name", mark->name);
	if (mark->tid && mark->tid != ID_UNKNOWN)
		json_number(json, "tid", mark->tid);
	if (mark->cpu != ID_UNKNOWN)
		json_number(json, "cpu", mark->cpu);
	if (mark->stack)
		json_number(json, "stack", mark->stack);
	if (mark->is_open)
		json_bool(json, "open", true);
	if (mark->request)
		write_request(json, mark->request);
	json_close(json, "}");
}

static int weightiest_first(const void *left, const void *right)
{
	const struct html_mark *a = left, *b = right;
	return COMPARE(b->is_near, a->is_near) ?: COMPARE(length_of(b->time), length_of(a->time));
}

static void trim(const struct html_scene *scene, struct html_marks *marks)
{
	if (marks->all.count <= marks->most)
		return;
	vec_each(mark, &marks->all)
		mark->is_near = length_of(mark->time) > length_of(scene->all) / LONG_DIVISOR ||
				html_windows_touch(&scene->windows, mark->time);
	vec_sort(&marks->all, weightiest_first);
	marks->left_out += marks->all.count - marks->most;
	marks->all.count = marks->most;
}

void html_marks_add(struct html_scene *scene, struct html_marks *marks, struct html_mark mark)
{
	if (mark.time.end_ns < scene->all.start_ns || mark.time.start_ns > scene->all.end_ns)
		return;
	if (marks->all.count == 2 * marks->most)
		trim(scene, marks);
	scene->failed |= !vec_push(&marks->all, mark);
}

void html_marks_write(const struct html_scene *scene, struct json *json, struct html_marks *marks)
{
	trim(scene, marks);
	vec_each(mark, &marks->all)
		html_mark_write(scene, json, NULL, mark);
}
