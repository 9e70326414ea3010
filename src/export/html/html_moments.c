#include "html_moments.h"

#include "known_tasks.h"
#include "profiles.h"

#define OFFENDERS_MAX 5 /* of a kind */
/* In scheduler events: what the windows of each sort may have together, and one alone. */
#define OFFENDERS_EVENTS 40000
#define OFFENDER_EVENTS_MAX 4000
#define EXAMPLES_EVENTS 16000
#define EXAMPLE_EVENTS_MAX 500

static void add_offender(struct html_scene *scene, struct html_moments *moments,
			 const struct offender *row)
{
	const struct state *state = scene->evidence.state;
	uint64_t end_ns = row->stack.time_ns;
	struct html_mark mark = {
		.time = {end_ns - LESSER(row->facts.max_ns, end_ns), end_ns},
		.tid = row->facts.tid,
		.cpu = ID_UNKNOWN,
		.kind = html_text(&scene->stacks, kind_facts(row->facts.kind)->name),
		.name = html_text(&scene->stacks, offender_key_text(row, state).message),
		.stack = html_stack(&scene->stacks, &row->stack, state)};
	/* A row whose time is not known still has its length. */
	mark.time.end_ns = mark.time.start_ns + row->facts.max_ns;
	scene->failed |=
		!vec_push(&moments->offenders,
			  (struct html_offender){mark, row->facts.count, row->facts.total_ns});
}

void html_moments_start(struct html_scene *scene, struct html_moments *moments)
{
	const struct state *state = scene->evidence.state;
	const char *scope = reader_summary(scene->export->reader)->scope;
	moments->counts_all = !scope || strcmp(scope, "all") == 0;
	moments->runq = html_text(&scene->stacks, kind_facts(LATENCY_RUNQ)->name);
	moments->blocked = html_text(&scene->stacks, kind_facts(LATENCY_BLOCKED)->name);
	const struct offender *row;
	for (size_t i = 0; (row = state_offender_at(state, i)); i++)
		if (!kind_facts(row->facts.kind)->of_machine)
			scene->failed |= !idmap_put(&moments->counted_pids, row->facts.pid, 0);
	each_profiled_kind(kind) {
		AUTO_VEC offender_list rows = {0};
		scene->failed |= !profile_rows(state, kind, false, &rows);
		for (size_t i = 0; i < LESSER(rows.count, OFFENDERS_MAX); i++)
			add_offender(scene, moments, &rows.items[i]);
	}
}

static uint64_t bar_of(const struct html_mark *mark, bool is_of_service)
{
	uint64_t bucket = 63 - (unsigned)__builtin_clzll(length_of(mark->time) | 1);
	return hash_words((uint64_t[]){mark->kind, is_of_service ? mark->name : 0, bucket}, 3);
}

static bool is_better(const struct html_scene *scene, const struct html_moments *moments,
		      const struct html_mark *mark, bool is_of_service)
{
	const struct html_example *known =
		vec_at(&moments->examples,
		       idmap_get(&moments->example_by_bar, bar_of(mark, is_of_service)));
	return !mark->is_open && mark->time.end_ns > scene->all.start_ns &&
	       mark->time.start_ns < scene->all.end_ns &&
	       (!known || length_of(mark->time) > length_of(known->mark.time));
}

void html_moments_offer(struct html_scene *scene, struct html_moments *moments,
			struct html_mark mark, bool is_of_service)
{
	if (!is_better(scene, moments, &mark, is_of_service))
		return;
	uint32_t index = idmap_intern(&moments->example_by_bar, bar_of(&mark, is_of_service),
				      &moments->examples, (struct html_example){0});
	scene->failed |= index == NO_INDEX;
	if (index != NO_INDEX)
		moments->examples.items[index] = (struct html_example){mark, is_of_service};
}

void html_moments_offer_wait(struct html_scene *scene, struct html_moments *moments,
			     enum latency_kind kind, uint32_t tid, struct interval time)
{
	struct html_mark mark = {.time = time,
				 .tid = tid,
				 .cpu = ID_UNKNOWN,
				 .kind = kind == LATENCY_RUNQ ? moments->runq : moments->blocked};
	if (time.start_ns <= scene->history.start_ns || !is_better(scene, moments, &mark, false))
		return;
	const struct thread *thread = state_thread(scene->evidence.state, tid, time.end_ns);
	if (thread && !is_recorders_name(thread->name) && scene_has_task(scene, thread->pid, tid) &&
	    (moments->counts_all || idmap_get(&moments->counted_pids, thread->pid) != NO_INDEX))
		html_moments_offer(scene, moments, mark, false);
}

void html_moments_add_windows(struct html_scene *scene, const struct html_moments *moments)
{
	vec_each(offender, &moments->offenders)
		html_windows_add(
			&scene->windows, offender->mark.time,
			LESSER(OFFENDERS_EVENTS / moments->offenders.count, OFFENDER_EVENTS_MAX));
	vec_each(example, &moments->examples)
		html_windows_add(
			&scene->windows, example->mark.time,
			LESSER(EXAMPLES_EVENTS / moments->examples.count, EXAMPLE_EVENTS_MAX));
}

void html_moments_write(const struct html_scene *scene, struct json *json,
			const struct html_moments *moments)
{
	json_open(json, "offenders", "[");
	vec_each(offender, &moments->offenders) {
		json_open(json, NULL, "{");
		html_mark_write(scene, json, "mark", &offender->mark);
		json_number(json, "count", offender->count);
		json_number(json, "total_ns", offender->total_ns);
		json_close(json, "}");
	}
	json_close(json, "]");
	json_open(json, "examples", "[");
	vec_each(example, &moments->examples) {
		json_open(json, NULL, "{");
		html_mark_write(scene, json, "mark", &example->mark);
		json_bool(json, "of_service", example->is_of_service);
		json_close(json, "}");
	}
	json_close(json, "]");
}

void html_moments_clear(struct html_moments *moments)
{
	vec_clear(&moments->offenders);
	vec_clear(&moments->examples);
	idmap_clear(&moments->example_by_bar);
	idmap_clear(&moments->counted_pids);
}
