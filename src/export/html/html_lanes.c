#include "html_lanes.h"

#include "known_tasks.h"
#include "waits.h"

/* These bound what a page has outside its windows. */
#define THREADS_MAX 2000
#define PARTS_MAX 1000 /* into which one lane's time is cut */
#define ITEMS_MAX 50000
#define KEPT_FOR_STACKS_MAX 15000
/* Looking for the stack of each shorter wait would cost more than the few that have one give. */
#define STACK_LEAST_NS (50 * NS_PER_US)

#define CPU_LANE (1ULL << 32)
#define SHOWN_ACTIVITIES (ACTIVITY_STOPPED - ACTIVITY_RUNNING + 1)

struct kept_segment {
	struct segment segment;
	uint32_t wait;
};

/* Brief segments in a row. */
struct segment_sum {
	struct interval time;
	uint64_t ns[SHOWN_ACTIVITIES];
};

struct lane_name {
	uint64_t from_ns;
	uint32_t pid, thread, process, container;
	bool is_chosen, is_recorder;
};

struct html_lane {
	uint64_t id; /* a tid, or CPU_LANE plus a CPU's number */
	uint64_t count, runnable_since_ns;
	bool is_whole; /* it has what lies outside the windows too */
	bool sum_is_open;
	VEC(struct kept_segment) segments; /* a CPU has none, since they are its threads' runs */
	VEC(struct segment_sum) sums;
	VEC(struct lane_name) names;
	const struct thread *named_as;
};

static struct html_lane *lane_of(struct html_scene *scene, struct html_lanes *lanes, uint64_t id)
{
	uint32_t index = idmap_intern(&lanes->by_id, id, &lanes->all, (struct html_lane){id});
	scene->failed |= index == NO_INDEX;
	return vec_at(&lanes->all, index);
}

static bool is_on_a_cpu(const struct segment *segment)
{
	return segment->activity == ACTIVITY_RUNNING && segment->cpu != ID_UNKNOWN;
}

uint64_t html_lanes_count(struct html_scene *scene, struct html_lanes *lanes, uint32_t tid,
			  const struct segment *segment)
{
	bool is_shown = segment->time.end_ns > scene->all.start_ns;
	struct html_lane *lane =
		is_on_a_cpu(segment) ? lane_of(scene, lanes, CPU_LANE + segment->cpu) : NULL;
	if (lane)
		lane->count += is_shown;
	if (!(lane = lane_of(scene, lanes, tid)))
		return 0;
	lane->count += is_shown;
	uint64_t since_ns = lane->runnable_since_ns;
	lane->runnable_since_ns =
		segment->activity == ACTIVITY_RUNNABLE ? since_ns ?: segment->time.start_ns : 0;
	return segment->activity == ACTIVITY_RUNNING ? since_ns : 0;
}

static int busiest_first(const void *left, const void *right)
{
	const struct html_lane *a = left, *b = right;
	return COMPARE(b->is_whole, a->is_whole) ?: COMPARE(b->count, a->count)
					       ?: COMPARE(a->id, b->id);
}

/* Each part can have a long segment, and a sum. */
static uint64_t items_with(const struct html_lanes *lanes, uint64_t parts)
{
	uint64_t items = 0;
	vec_each(lane, &lanes->all)
		items += lane->is_whole ? LESSER(lane->count, 2 * parts) : 0;
	return items;
}

void html_lanes_plan(const struct html_scene *scene, struct html_lanes *lanes)
{
	vec_each(lane, &lanes->all)
		lane->is_whole =
			lane->id >= CPU_LANE || scene_is_in_story(scene, (uint32_t)lane->id);
	vec_sort(&lanes->all, busiest_first);
	for (uint32_t i = 0; i < lanes->all.count; i++) {
		struct html_lane *lane = &lanes->all.items[i];
		lane->is_whole |= i < THREADS_MAX;
		lanes->left_out += !lane->is_whole && lane->count;
		/* It has the id already, so this needs no memory. */
		(void)idmap_put(&lanes->by_id, lane->id, i);
	}
	uint64_t parts = PARTS_MAX;
	while (parts > 1 && items_with(lanes, parts) > ITEMS_MAX)
		parts = parts * 3 / 4;
	lanes->brief_ns = length_of(scene->all) / parts + 1;
}

/* Returns whether the page shows the thread. */
static bool name_lane(struct html_scene *scene, struct html_lanes *lanes, struct html_lane *lane,
		      struct interval time)
{
	const struct state *state = scene->evidence.state;
	const struct thread *thread = lane->named_as;
	if (!thread || time.end_ns > thread->ended_ns)
		thread = state_thread(state, (uint32_t)lane->id, time.end_ns - 1);
	if (lane->names.count && (thread == lane->named_as || !thread))
		return lane->names.items[lane->names.count - 1].is_chosen;
	lane->named_as = thread;
	struct actor actor = actor_at(&lanes->pool, state, (uint32_t)lane->id, time.end_ns - 1);
	struct lane_name name = {
		.from_ns = GREATER(time.start_ns, scene->all.start_ns),
		.pid = actor.pid == ID_UNKNOWN ? 0 : actor.pid,
		.thread = html_text(&scene->stacks, actor.name ?: actor.comm),
		.process = html_text(&scene->stacks, actor.process),
		.container = html_text(&scene->stacks, cgroup_container_text(actor.cgroup, true).text),
		.is_chosen = scene_has_task(scene, actor.pid, actor.tid),
		.is_recorder = is_recorders_name(actor.process ?: actor.comm ?: "")};
	scene->failed |= !vec_push(&lane->names, name);
	return name.is_chosen;
}

void html_lanes_name(struct html_scene *scene, struct html_lanes *lanes, uint32_t tid,
		     uint64_t time_ns)
{
	struct html_lane *lane = tid && tid != ID_UNKNOWN ? lane_of(scene, lanes, tid) : NULL;
	if (lane && !lane->names.count)
		name_lane(scene, lanes, lane, (struct interval){time_ns, time_ns + 1});
}

static void add_to_sum(struct html_scene *scene, const struct html_lanes *lanes,
		       struct html_lane *lane, const struct segment *segment)
{
	struct segment_sum *sum =
		lane->sum_is_open ? &lane->sums.items[lane->sums.count - 1] : NULL;
	if (!sum || segment->time.start_ns - sum->time.start_ns >= lanes->brief_ns) {
		/* A CPU's sums follow each other closely, although it idles between its runs. */
		bool follows = sum && segment->time.start_ns - sum->time.end_ns < lanes->brief_ns;
		struct segment_sum new = {.time.start_ns = follows ? sum->time.end_ns
								   : segment->time.start_ns};
		scene->failed |= !vec_push(&lane->sums, new);
		if (scene->failed)
			return;
		sum = &lane->sums.items[lane->sums.count - 1];
	}
	lane->sum_is_open = true;
	sum->time.end_ns = segment->time.end_ns;
	sum->ns[segment->activity - ACTIVITY_RUNNING] += length_of(segment->time);
}

static bool is_kept(const struct html_scene *scene, struct html_lanes *lanes,
		    const struct html_lane *lane, const struct segment *segment)
{
	struct interval time = segment->time;
	if (!lane->is_whole && segment->activity != ACTIVITY_RUNNING)
		return html_windows_touch(&scene->windows,
					  (struct interval){time.end_ns - 1, time.end_ns}) &&
		       !segment->is_open;
	if (length_of(time) >= lanes->brief_ns || html_windows_touch(&scene->windows, time))
		return true;
	return segment_is_wait(segment) && length_of(time) >= STACK_LEAST_NS &&
	       lanes->kept_for_stacks < KEPT_FOR_STACKS_MAX &&
	       wait_stack(&scene->evidence, (uint32_t)lane->id, segment) &&
	       ++lanes->kept_for_stacks;
}

void html_lanes_add(struct html_scene *scene, struct html_lanes *lanes, uint32_t tid,
		    const struct segment *whole)
{
	struct segment segment = *whole;
	segment.time = overlap_of(segment.time, scene->all);
	struct html_lane *lane = lane_of(scene, lanes, tid);
	if (!lane || !length_of(segment.time))
		return;
	if (segment.activity < ACTIVITY_RUNNING) {
		lane->sum_is_open = false;
		return;
	}
	bool keeps = is_kept(scene, lanes, lane, &segment);
	bool is_chosen = (keeps || lane->is_whole) && name_lane(scene, lanes, lane, segment.time);
	/* The runs of a thread that is not chosen still show on their CPUs. */
	if (keeps && (is_chosen || is_on_a_cpu(&segment))) {
		uint32_t wait = segment.activity == ACTIVITY_RUNNING
					? 0
					: html_waits_add(scene, &lanes->waits, tid, whole);
		scene->failed |= !vec_push(&lane->segments, (struct kept_segment){segment, wait});
		lane->sum_is_open = false;
	} else if (is_chosen) {
		add_to_sum(scene, lanes, lane, &segment);
	}
	if (!is_on_a_cpu(&segment) || !(lane = lane_of(scene, lanes, CPU_LANE + segment.cpu)))
		return;
	if (keeps)
		lane->sum_is_open = false;
	else
		add_to_sum(scene, lanes, lane, &segment);
}

/* Each has its distance from the one before, its length, and each activity's share in thousandths.
 */
static void write_sums(const struct html_scene *scene, struct json *json,
		       const struct html_lane *lane)
{
	uint64_t at_ns = scene->all.start_ns;
	json_open(json, "sums", "[");
	vec_each(sum, &lane->sums) {
		struct interval time = overlap_of(sum->time, (struct interval){at_ns, UINT64_MAX});
		json_numbers(json, time.start_ns - at_ns, length_of(time));
		for (size_t i = 0; i < SHOWN_ACTIVITIES; i++)
			json_number(json, NULL,
				    (uint64_t)(1000.0 * (double)sum->ns[i] /
						       (double)GREATER(length_of(time), 1) +
					       0.5));
		at_ns = time.end_ns;
	}
	json_close(json, "]");
}

/* Each has its distance from the one before, its length, its activity with the context of its
 * wake-up, its CPU plus one, the thread that ran at its wake-up, and its description. */
static void write_segments(const struct html_scene *scene, struct json *json,
			   const struct html_lane *lane)
{
	uint64_t at_ns = scene->all.start_ns;
	json_open(json, "segments", "[");
	vec_each(kept, &lane->segments) {
		const struct segment *segment = &kept->segment;
		json_numbers(json, segment->time.start_ns - at_ns, length_of(segment->time),
			     segment->activity - ACTIVITY_RUNNING + 8U * segment->context,
			     segment->cpu + 1U, segment->tid == ID_UNKNOWN ? 0 : segment->tid,
			     kept->wait);
		at_ns = segment->time.end_ns;
	}
	json_close(json, "]");
}

static void write_names(const struct html_scene *scene, struct json *json,
			const struct html_lane *lane)
{
	json_open(json, "names", "[");
	vec_each(name, &lane->names)
		json_numbers(json, name->from_ns - scene->all.start_ns, name->pid, name->thread,
			     name->process, name->container, name->is_chosen, name->is_recorder);
	json_close(json, "]");
}

static void write_lanes(const struct html_scene *scene, struct json *json,
			const struct html_lanes *lanes, bool of_cpus)
{
	json_open(json, of_cpus ? "cpus" : "threads", "[");
	vec_each(lane, &lanes->all) {
		if (of_cpus ? lane->id < CPU_LANE : !lane->names.count)
			continue;
		json_open(json, NULL, "{");
		json_number(json, "id", (uint32_t)lane->id);
		write_sums(scene, json, lane);
		if (!of_cpus) {
			write_names(scene, json, lane);
			write_segments(scene, json, lane);
		}
		json_close(json, "}");
	}
	json_close(json, "]");
}

void html_lanes_write(const struct html_scene *scene, struct json *json,
		      const struct html_lanes *lanes)
{
	write_lanes(scene, json, lanes, true);
	write_lanes(scene, json, lanes, false);
	html_waits_write(json, &lanes->waits);
	json_number(json, "threads_left_out", lanes->left_out);
}

void html_lanes_clear(struct html_lanes *lanes)
{
	vec_each(lane, &lanes->all) {
		vec_clear(&lane->segments);
		vec_clear(&lane->sums);
		vec_clear(&lane->names);
	}
	vec_clear(&lanes->all);
	idmap_clear(&lanes->by_id);
	html_waits_clear(&lanes->waits);
	pool_clear(&lanes->pool);
}
