#include "html_stories.h"

#include "advice.h"
#include "verdict.h"

/* In scheduler events: the first story's window, the others' together, and one of those alone. */
#define FIRST_EVENTS 80000
#define OTHERS_EVENTS 30000
#define OTHER_EVENTS_MAX 6000
#define STEP_EVENTS 200

/* One thread of a story. */
struct step {
	const struct actor *actor;
	struct sentences doing;
	uint64_t ns;
	struct interval hull;	/* from when the story comes to it to when it last leaves it */
	struct interval moment; /* all the time in which it did that, or if that is scattered, its
				   longest piece */
	bool is_whole;		/* the story is with it for all of the hull */
};

static size_t step_count(const struct cause_tree *tree)
{
	return tree->chain_length + (tree->cause.type->other_role == OTHER_HAS_THE_CPU);
}

static const struct actor *step_actor(const struct cause_tree *tree, size_t index)
{
	return index == tree->chain_length ? &tree->cause.other : &tree->threads.items[index].actor;
}

static struct step step_of(const struct cause_tree *tree, size_t index)
{
	const struct cause *cause = &tree->cause;
	bool is_beside = index == tree->chain_length, is_last = index + 1 >= tree->chain_length;
	const struct tree_thread *thread = &tree->threads.items[is_beside ? 0 : index];
	struct step step = {.actor = step_actor(tree, index),
			    .doing = is_beside ? (struct sentences){"running"}
					       : link_text(tree, index),
			    .ns = is_last ? cause->ns : thread[1].ns,
			    .hull = is_beside ? cause->hull : thread->hull,
			    .moment = is_last ? cause->hull : thread[1].hull};
	if (2 * step.ns < length_of(step.moment))
		step.moment = is_last ? cause->longest : thread[1].longest;
	step.is_whole = percent_of(is_beside ? cause->ns : thread->ns, length_of(step.hull)) >= 95;
	step.moment = length_of(step.moment) ? step.moment : step.hull;
	return step;
}

bool stall_is_shown(const struct export *export, const struct explanation *explanation)
{
	const struct stall *stall = &explanation->found.stall;
	bool is_chosen = export_has_task(export, stall->pid, stall->tid);
	for (size_t i = 0; i < step_count(&explanation->tree); i++) {
		const struct actor *actor = step_actor(&explanation->tree, i);
		is_chosen |= export_has_task(export, actor->pid, actor->tid) ||
			     (export->tasks.container &&
			      cgroup_is_called(actor->cgroup, export->tasks.container));
	}
	return is_chosen && stall->start_ns <= export->to_ns &&
	       stall_time(stall).end_ns >= export->from_ns;
}

static void add_thread(struct html_scene *scene, const struct actor *actor)
{
	if (actor->tid && actor->tid != ID_UNKNOWN)
		scene->failed |= !idmap_put(&scene->story_tids, actor->tid, 0);
}

int html_stories_find(struct html_scene *scene, struct html_stories *stories, struct reader *reader,
		      struct error *err)
{
	const struct summary *summary = reader_summary(reader);
	int r = explain(reader, NULL, &stories->findings, err);
	r = r < 0 || !summary->recovered ? r : last_moments_find(reader, &stories->moments, err);
	stories->crash_is_first = summary->has_stall && summary->stall.kind == LATENCY_CRASH;
	for (int wants_trigger = 1; wants_trigger >= 0; wants_trigger--)
		vec_each(explanation, &stories->findings.stalls)
			if (explanation->found.is_trigger == wants_trigger &&
			    stall_is_shown(scene->export, explanation))
				scene->failed |= !vec_push(&stories->stalls, explanation);
	vec_each(stall, &stories->stalls)
		for (size_t i = 0; i < step_count(&(*stall)->tree); i++)
			add_thread(scene, step_actor(&(*stall)->tree, i));
	vec_each(crash, &stories->findings.crashes)
		add_thread(scene, &crash->actor);
	vec_each(moment, &stories->moments.cpus)
		add_thread(scene, &moment->actor);
	return r;
}

void html_stories_add_windows(struct html_scene *scene, const struct html_stories *stories)
{
	struct html_windows *windows = &scene->windows;
	size_t count = stories->stalls.count + stories->findings.crashes.count;
	size_t others = LESSER(OTHERS_EVENTS / GREATER(count, 1), OTHER_EVENTS_MAX);
	bool opens_on_end = stories->crash_is_first || !stories->stalls.count;
	html_windows_add(windows, (struct interval){scene->all.end_ns, scene->all.end_ns},
			 opens_on_end ? FIRST_EVENTS : STEP_EVENTS);
	vec_each(stall, &stories->stalls) {
		html_windows_add(windows, stall_time(&(*stall)->found.stall),
				 stall == stories->stalls.items && !opens_on_end ? FIRST_EVENTS
										 : others);
		for (size_t i = 0; i < step_count(&(*stall)->tree); i++)
			html_windows_add(windows, step_of(&(*stall)->tree, i).moment, STEP_EVENTS);
	}
	vec_each(crash, &stories->findings.crashes)
		html_windows_add(windows, (struct interval){crash->time_ns, crash->time_ns},
				 others);
}

struct writing {
	struct html_scene *scene;
	struct html_lanes *lanes;
	struct json *json;
};

static void write_step(const struct writing *writing, const struct step *step)
{
	struct html_scene *scene = writing->scene;
	struct json *json = writing->json;
	const struct actor *actor = step->actor;
	html_lanes_name(scene, writing->lanes, actor->tid, step->hull.end_ns);
	json_open(json, NULL, "{");
	json_string(json, "who", actor_text(actor).text);
	json_string(json, "process", actor->process ?: "");
	json_string(json, "container", cgroup_container_text(actor->cgroup, true).text);
	json_string(json, "doing", step->doing.text);
	json_string(json, "function", actor->function ?: "");
	json_string(json, "source", actor->source ?: "");
	json_number(json, "ns", step->ns);
	json_bool(json, "whole", step->is_whole);
	scene_json_time(scene, json, step->hull);
	html_mark_write(
		scene, json, "mark",
		&(struct html_mark){.time = step->moment,
				    .tid = actor->tid,
				    .cpu = ID_UNKNOWN,
				    .stack = tree_add_frames(&scene->stacks, 0, actor->stack)});
	json_close(json, "}");
}

static void write_stall(const struct writing *writing, const struct explanation *explanation)
{
	const struct found_stall *found = &explanation->found;
	const struct cause_tree *tree = &explanation->tree;
	const struct cause_type *type = tree->cause.type;
	struct json *json = writing->json;
	struct html_mark mark = found->has_request
					? mark_of_request(writing->scene, &found->request)
					: mark_of_stall(writing->scene, &found->stall);
	json_open(json, NULL, "{");
	json_string(json, "verdict", stall_verdict(explanation).text);
	json_string(json, "advice", stall_advice(explanation).text);
	json_bool(json, "is_stall", true);
	json_bool(json, "has_culprit", !type->is_unknown && !type->is_external);
	json_bool(json, "is_on_cpu", type->is_own_work || type->other_role == OTHER_HAS_THE_CPU);
	html_mark_write(writing->scene, json, "mark", &mark);
	json_open(json, "steps", "[");
	for (size_t i = 0; i < step_count(tree); i++) {
		struct step step = step_of(tree, i);
		write_step(writing, &step);
	}
	json_close(json, "]");
	json_close(json, "}");
}

/* What one thread was doing when something ended. */
static void write_ending(const struct writing *writing, struct sentences verdict, const char *kind,
			 const struct step *step)
{
	struct json *json = writing->json;
	struct html_mark mark = {.time = step->hull,
				 .tid = step->actor->tid,
				 .cpu = ID_UNKNOWN,
				 .kind = html_text(&writing->scene->stacks, kind)};
	json_open(json, NULL, "{");
	json_string(json, "verdict", verdict.text);
	html_mark_write(writing->scene, json, "mark", &mark);
	json_open(json, "steps", "[");
	write_step(writing, step);
	json_close(json, "]");
	json_close(json, "}");
}

static void write_crashes(const struct writing *writing, const struct findings *findings)
{
	vec_each(crash, &findings->crashes) {
		struct interval time = {crash->time_ns, crash->time_ns};
		write_ending(
			writing, crash_verdict(crash), "crash",
			&(struct step){&crash->actor, {"crashed"}, .hull = time, .moment = time});
	}
}

void html_stories_write(struct html_scene *scene, struct html_lanes *lanes, struct json *json,
			const struct html_stories *stories)
{
	struct writing writing = {scene, lanes, json};
	json_number(json, "stalls_found", stories->findings.stalls.count);
	json_open(json, "stories", "[");
	if (stories->crash_is_first)
		write_crashes(&writing, &stories->findings);
	vec_each(stall, &stories->stalls)
		write_stall(&writing, *stall);
	if (!stories->crash_is_first)
		write_crashes(&writing, &stories->findings);
	vec_each(moment, &stories->moments.cpus) {
		struct interval time =
			overlap_of((struct interval){moment->since_ns, moment->end_ns},
				   (struct interval){scene->all.start_ns, UINT64_MAX});
		write_ending(
			&writing, moment_verdict(moment), "last moment",
			&(struct step){&moment->actor, {"running"}, .hull = time, .moment = time});
	}
	json_close(json, "]");
}

void html_stories_clear(struct html_stories *stories)
{
	findings_clear(&stories->findings);
	last_moments_clear(&stories->moments);
	vec_clear(&stories->stalls);
}
