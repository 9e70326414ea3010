#include "html_samples.h"

/* Of each sort. Where there are more, one stands for several. */
#define SAMPLES_MAX 20000

enum sort { OF_A_STORY, IN_A_WINDOW, ELSEWHERE, SORT_END };

struct thinning {
	uint64_t count, seen, weight;
	uint64_t chosen; /* of the next `weight` samples */
};

struct sampling {
	struct html_scene *scene;
	struct thinning sorts[SORT_END];
	bool has_source;
	uint32_t source; /* the first one that follows time; others would not add up with it */
};

/* NULL for an event that the page leaves out. */
static struct thinning *sort_of(struct sampling *sampling, const struct event *event)
{
	const struct html_scene *scene = sampling->scene;
	if (event->type != EVENT_SAMPLE || !source_follows_time(event->sample.source) ||
	    !scene_has_task(scene, event->stack.pid, event->tid))
		return NULL;
	sampling->source = sampling->has_source ? sampling->source : event->sample.source;
	sampling->has_source = true;
	if (event->sample.source != sampling->source)
		return NULL;
	struct interval time = {event->time_ns, event->time_ns + 1};
	return &sampling->sorts[scene_is_in_story(scene, event->tid)	    ? OF_A_STORY
				: html_windows_touch(&scene->windows, time) ? IN_A_WINDOW
									    : ELSEWHERE];
}

/* Not the same one of each group, since the CPUs' samples come in turns. */
static bool is_chosen(struct thinning *sort, uint64_t time_ns)
{
	uint64_t place = sort->seen++ % sort->weight;
	sort->chosen = place ? sort->chosen : hash_words(&time_ns, 1) % sort->weight;
	return place == sort->chosen;
}

/* Each has its time, its thread, its stack, and for how many it stands. */
static void write_sample(struct html_scene *scene, struct html_lanes *lanes, struct json *json,
			 uint32_t tid, const struct stack *stack, const struct state *state,
			 uint64_t weight)
{
	html_lanes_name(scene, lanes, tid, stack->time_ns);
	json_numbers(json, stack->time_ns - scene->all.start_ns, tid,
		     html_stack(&scene->stacks, stack, state), weight);
}

/* They were not taken at even steps, so they stand for no time. */
static void write_stacks_of_runs(struct html_scene *scene, struct html_lanes *lanes,
				 struct json *json)
{
	const struct thread_stack *seen;
	size_t room = SAMPLES_MAX;
	for (size_t i = 0; room && (seen = state_stack_at(scene->evidence.state, i)); i++) {
		if (seen->facts.since_ns || seen->stack.time_ns < scene->all.start_ns ||
		    seen->stack.time_ns > scene->all.end_ns ||
		    !scene_has_task(scene, seen->facts.pid, seen->facts.tid))
			continue;
		write_sample(scene, lanes, json, seen->facts.tid, &seen->stack,
			     scene->evidence.state, 0);
		room--;
	}
}

int html_samples_write(struct html_scene *scene, struct html_lanes *lanes, struct json *json,
		       struct error *err)
{
	struct sampling sampling = {scene};
	AUTO(reader_free) struct reader *reader = NULL;
	int r = export_reopen(scene->export, 1U << STREAM_SAMPLES, &reader, err);
	const struct event *event;
	struct thinning *sort;
	while (r == 0 && (r = reader_next(reader, &event, err)) == 0 && event)
		if ((sort = sort_of(&sampling, event)))
			sort->count++;
	if (r < 0)
		return r;
	bool is_thinned = false;
	for (sort = sampling.sorts; sort < sampling.sorts + SORT_END; sort++) {
		sort->weight = sort->count / SAMPLES_MAX + 1;
		is_thinned |= sort->weight > 1;
	}
	json_bool(json, "samples_are_thinned", is_thinned);
	reader_rewind(reader, 1U << STREAM_SAMPLES);
	reader_select(reader, scene->all.start_ns, scene->all.end_ns);
	json_open(json, "samples", "[");
	while ((r = reader_next(reader, &event, err)) == 0 && event)
		if ((sort = sort_of(&sampling, event)) && is_chosen(sort, event->time_ns))
			write_sample(scene, lanes, json, event->tid, &event->stack, event->state,
				     sort->weight);
	write_stacks_of_runs(scene, lanes, json);
	json_close(json, "]");
	return r;
}
