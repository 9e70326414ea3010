#include "html_timeline.h"

#include "name_table.h"
#include "span_pairs.h"

/* In scheduler events. Together these keep a page under 10 MB. */
#define MILESTONE_EVENTS 256
#define FIRST_WINDOW_EVENTS 80000
#define OTHER_WINDOW_EVENTS 6000
#define WINDOWS_MAX 5
#define THREAD_LANES_MAX 48
#define BUSY_THREAD_LANES 12
#define CPU_LANES_MAX 256
#define SLOTS 1000
#define SHORT_SPANS_MAX 30000
#define LONG_SPANS_MAX 10000
#define GAPS_MAX 1000

struct track {
	uint32_t id, pid;
	uint32_t name;
	uint64_t since_ns;   /* when it began to run; 0 if it does not */
	uint32_t chosen_tid; /* of a CPU: the thread that its last switch chose */
	uint64_t score;
	uint64_t *busy_ns; /* by slot */
};

typedef VEC(struct track) lanes;

struct span {
	uint32_t tid, name;
	uint64_t start_ns, duration_ns;
	bool is_open;
};

struct layout {
	struct export *export;
	struct interval all;
	uint64_t slot_ns, spans_left_out;
	VEC(uint64_t) milestones; /* the time of every so many scheduler events */
	struct interval windows[WINDOWS_MAX];
	size_t window_count;
	lanes threads, cpus;
	struct idmap thread_by_tid, cpu_by_id;
	struct name_table names;
	struct timeline *timeline;
	struct span_pairs pairs;
	VEC(struct span) spans[2]; /* the short ones, and the long ones */
	size_t oldest_short;
	struct interval focus; /* the first stall, or else the end */
	VEC(struct gap) gaps;
	bool is_out_of_memory;
};

static void layout_clear(struct layout *layout)
{
	vec_each(lane, &layout->threads)
		free(lane->busy_ns);
	vec_each(lane, &layout->cpus)
		free(lane->busy_ns);
	vec_clear(&layout->threads);
	vec_clear(&layout->cpus);
	vec_clear(&layout->milestones);
	vec_clear(&layout->spans[0]);
	vec_clear(&layout->spans[1]);
	vec_clear(&layout->gaps);
	idmap_clear(&layout->thread_by_tid);
	idmap_clear(&layout->cpu_by_id);
	name_table_clear(&layout->names);
	timeline_free(layout->timeline);
	span_pairs_clear(&layout->pairs);
}

bool stall_is_shown(const struct export *export, const struct explanation *explanation)
{
	const struct stall *stall = &explanation->found.stall;
	const struct cause_tree *tree = &explanation->tree;
	const struct actor *root = cause_root(&tree->cause);
	bool is_chosen = export_has_task(export, stall->pid, stall->tid) ||
			 export_has_task(export, root->pid, root->tid);
	for (size_t i = 0; i < tree->chain_length; i++)
		is_chosen |= export_has_task(export, tree->threads.items[i].actor.pid,
					     tree->threads.items[i].actor.tid);
	return is_chosen && stall->start_ns <= export->to_ns &&
	       stall_time(stall).end_ns >= export->from_ns;
}

static uint32_t name_of(struct layout *layout, const char *text)
{
	uint32_t name = name_table_add(&layout->names, text);
	layout->is_out_of_memory |= name == NO_INDEX;
	return name;
}

static struct track *lane_of(struct layout *layout, lanes *all, struct idmap *by_id, uint32_t id)
{
	uint32_t index = idmap_intern(by_id, id, all, (struct track){id, ID_UNKNOWN, NO_INDEX});
	layout->is_out_of_memory |= index == NO_INDEX;
	return vec_at(all, index);
}

/* Scores are running time, and these for what matters more. */
#define HAS_SPANS (1ULL << 56)
#define IN_A_CHAIN (1ULL << 57)

static struct track *thread_lane(struct layout *layout, uint32_t tid, const struct thread *thread)
{
	struct track *lane = tid && tid != ID_UNKNOWN ? lane_of(layout, &layout->threads,
								&layout->thread_by_tid, tid)
						      : NULL;
	if (lane && thread && lane->score < IN_A_CHAIN &&
	    (lane->name == NO_INDEX ||
	     strcmp(layout->names.names.items[lane->name], thread_name(thread)) != 0)) {
		lane->pid = thread->pid;
		lane->name = name_of(layout, thread_name(thread));
	}
	return lane;
}

static int survey(struct layout *layout, struct error *err)
{
	AUTO(reader_free) struct reader *reader = NULL;
	int r = export_reopen(layout->export,
			      1U << STREAM_SCHED | 1U << STREAM_APP | 1U << STREAM_SPANS, &reader,
			      err);
	uint64_t count = 0;
	for (const struct event *event;
	     r == 0 && (r = reader_next(reader, &event, err)) == 0 && event;) {
		if (event_has_other(event) && count++ % MILESTONE_EVENTS == 0)
			layout->is_out_of_memory |= !vec_push(&layout->milestones, event->time_ns);
		bool is_span =
			event->type == EVENT_APP && shape_is_span(event->app.definition->shape);
		struct track *lane = is_span || event->type == EVENT_SWITCH
					     ? thread_lane(layout, event->tid, event->thread)
					     : NULL;
		if (lane && is_span)
			lane->score |= HAS_SPANS;
		else if (lane && lane->since_ns)
			lane->score += LESSER(event->time_ns - lane->since_ns, 3600 * NS_PER_S);
		if (event->type == EVENT_SWITCH &&
		    (lane = thread_lane(layout, event->other_tid, event->other_thread)))
			lane->since_ns = event->time_ns;
	}
	return r;
}

static void favour(struct layout *layout, const struct actor *actor, uint64_t *rank)
{
	struct track *lane = thread_lane(layout, actor->tid, NULL);
	if (!lane || lane->score >= IN_A_CHAIN)
		return;
	lane->score = --*rank;
	lane->pid = actor->pid;
	lane->name = actor->comm ? name_of(layout, actor->comm) : lane->name;
}

static size_t milestone_at(const struct layout *layout, uint64_t time_ns)
{
	size_t index = 0;
	while (index < layout->milestones.count && layout->milestones.items[index] < time_ns)
		index++;
	return index;
}

/* A window has as many events before the stall as after it. If the stall itself has too many, the
 * window covers its end. */
static void add_window(struct layout *layout, struct interval stall, size_t events)
{
	size_t count = layout->milestones.count, room = events / MILESTONE_EVENTS;
	size_t first = milestone_at(layout, stall.start_ns),
	       end = milestone_at(layout, stall.end_ns);
	end = LESSER(GREATER(end + (room - LESSER(end - first, room - 2)) / 2, room), count);
	first = end - LESSER(end, room);
	struct interval window = {first ? layout->milestones.items[first] : layout->all.start_ns,
				  end < count ? layout->milestones.items[end] : layout->all.end_ns};
	for (size_t i = 0; i < layout->window_count; i++) {
		struct interval *known = &layout->windows[i];
		if (window.start_ns <= known->end_ns && window.end_ns >= known->start_ns) {
			*known = (struct interval){LESSER(known->start_ns, window.start_ns),
						   GREATER(known->end_ns, window.end_ns)};
			return;
		}
	}
	layout->windows[layout->window_count++] = window;
}

static void follow_stall(struct layout *layout, const struct explanation *explanation, size_t place,
			 uint64_t *rank)
{
	for (size_t i = 0; i < explanation->tree.chain_length; i++)
		favour(layout, &explanation->tree.threads.items[i].actor, rank);
	favour(layout, cause_root(&explanation->tree.cause), rank);
	if (place < WINDOWS_MAX)
		add_window(layout, stall_time(&explanation->found.stall),
			   place ? OTHER_WINDOW_EVENTS : FIRST_WINDOW_EVENTS);
}

static int best_first(const void *left, const void *right)
{
	const struct track *a = left, *b = right;
	return COMPARE(b->score, a->score) ?: COMPARE(a->id, b->id);
}

static void choose(struct layout *layout, const struct findings *findings,
		   const struct explanation *first)
{
	uint64_t rank = UINT64_MAX;
	size_t place = 0;
	layout->focus = first ? stall_time(&first->found.stall)
			      : (struct interval){layout->all.end_ns, layout->all.end_ns};
	if (first)
		follow_stall(layout, first, place++, &rank);
	else
		add_window(layout, layout->focus, FIRST_WINDOW_EVENTS);
	vec_each(explanation, &findings->stalls)
		if (first && explanation != first && stall_is_shown(layout->export, explanation))
			follow_stall(layout, explanation, place++, &rank);
	vec_sort(&layout->threads, best_first);
	idmap_clear(&layout->thread_by_tid);
	size_t kept = 0, busy = 0;
	vec_each(lane, &layout->threads) {
		if (kept == THREAD_LANES_MAX ||
		    (lane->score < IN_A_CHAIN &&
		     !export_has_task(layout->export, lane->pid, lane->id)) ||
		    (lane->score < HAS_SPANS && ++busy > BUSY_THREAD_LANES))
			continue;
		lane->since_ns = 0;
		layout->is_out_of_memory |=
			!idmap_put(&layout->thread_by_tid, lane->id, (uint32_t)kept);
		layout->threads.items[kept++] = *lane;
	}
	layout->threads.count = kept;
}

/* Ends the lane's run, if it has one, and may begin the next. */
static void switch_lane(struct layout *layout, struct track *lane, uint64_t time_ns, bool runs)
{
	if (!lane)
		return;
	lane->busy_ns = lane->busy_ns ? lane->busy_ns : calloc(SLOTS, sizeof(*lane->busy_ns));
	layout->is_out_of_memory |= !lane->busy_ns;
	uint64_t end_ns = LESSER(time_ns, layout->all.end_ns);
	for (uint64_t at = GREATER(lane->since_ns, layout->all.start_ns);
	     lane->busy_ns && lane->since_ns && at < end_ns;) {
		uint64_t slot = (at - layout->all.start_ns) / layout->slot_ns;
		uint64_t ns =
			LESSER(layout->slot_ns - (at - layout->all.start_ns) % layout->slot_ns,
			       end_ns - at);
		lane->busy_ns[slot] += ns;
		at += ns;
	}
	lane->since_ns = runs ? time_ns : 0;
}

static struct track *shown_thread(const struct layout *layout, uint32_t tid)
{
	return vec_at(&layout->threads, idmap_get(&layout->thread_by_tid, tid));
}

static void switch_cpu(struct layout *layout, struct track *cpu, const struct event *event)
{
	if (!cpu)
		return;
	/* Switches are missing, so it is not known for how long the thread that was chosen ran. */
	if (cpu->since_ns && cpu->chosen_tid != event->tid) {
		struct track *chosen = shown_thread(layout, cpu->chosen_tid);
		if (chosen && chosen->since_ns == cpu->since_ns)
			chosen->since_ns = 0;
		cpu->since_ns = 0;
	}
	switch_lane(layout, cpu, event->time_ns, event->other_tid);
	cpu->chosen_tid = event->other_tid;
}

static void on_span(void *context, const struct stall *span)
{
	struct layout *layout = context;
	bool is_long = span->duration_ns >= 2 * layout->slot_ns, is_near = false;
	for (size_t i = 0; i < layout->window_count; i++)
		is_near |= span->start_ns <= layout->windows[i].end_ns &&
			   stall_time(span).end_ns >= layout->windows[i].start_ns;
	if (!shown_thread(layout, span->tid) || stall_time(span).end_ns < layout->all.start_ns)
		return;
	struct span kept = {span->tid, name_of(layout, span->name), span->start_ns,
			    span->duration_ns, span->is_open};
	bool is_focus = span->start_ns == layout->focus.start_ns;
	is_long |= is_focus;
	if (is_focus ||
	    ((is_long || is_near) &&
	     layout->spans[is_long].count < (is_long ? LONG_SPANS_MAX : SHORT_SPANS_MAX))) {
		layout->is_out_of_memory |= !vec_push(&layout->spans[is_long], kept);
		return;
	}
	layout->spans_left_out++;
	/* Until the stall ends, a new short span replaces the oldest. */
	if (is_near && !is_long && span->start_ns <= layout->focus.end_ns)
		layout->spans[0].items[layout->oldest_short++ % SHORT_SPANS_MAX] = kept;
}

static void take(struct layout *layout, const struct event *event, struct interval history)
{
	layout->export->events += event->type != EVENT_GAP &&
				  event->time_ns >= layout->all.start_ns &&
				  export_has_event(layout->export, event);
	if (event->type == EVENT_GAP && !event->gap.is_head &&
	    event->time_ns >= layout->all.start_ns && layout->gaps.count < GAPS_MAX)
		layout->is_out_of_memory |= !vec_push(&layout->gaps, event->gap);
	/* Open spans borrow their names, and only the main file's outlast the reading. */
	if (event->type == EVENT_APP && event->state == reader_state(layout->export->reader))
		layout->is_out_of_memory |= !span_pairs_add(&layout->pairs, event);
	if (!event_has_other(event) || event->time_ns < history.start_ns ||
	    event->time_ns > history.end_ns)
		return;
	layout->is_out_of_memory |= !timeline_add(layout->timeline, event);
	if (event->type != EVENT_SWITCH)
		return;
	if (event->cpu < CPU_LANES_MAX)
		switch_cpu(layout, lane_of(layout, &layout->cpus, &layout->cpu_by_id, event->cpu),
			   event);
	switch_lane(layout, shown_thread(layout, event->tid), event->time_ns, false);
	switch_lane(layout, shown_thread(layout, event->other_tid), event->time_ns, true);
}

static int fill(struct layout *layout, struct error *err)
{
	struct reader *reader = layout->export->reader;
	/* From before the chosen times, since what a thread was doing began earlier. */
	reader_select(reader, 0, layout->export->to_ns);
	struct interval history = {
		export_switches_from_ns(layout->export),
		LESSER(layout->all.end_ns, summary_switches_until_ns(reader_summary(reader)))};
	layout->pairs = (struct span_pairs){0, on_span, layout};
	layout->timeline = timeline_new(history.start_ns, layout->windows, layout->window_count);
	if (!layout->timeline)
		return fail_memory(err);
	int r;
	for (const struct event *event; (r = reader_next(reader, &event, err)) == 0 && event;)
		take(layout, event, history);
	span_pairs_finish(&layout->pairs, reader_state(reader), layout->all.end_ns);
	vec_each(lane, &layout->threads)
		switch_lane(layout, lane, history.end_ns, false);
	vec_each(lane, &layout->cpus)
		switch_lane(layout, lane, history.end_ns, false);
	vec_sort(&layout->cpus, best_first);
	layout->is_out_of_memory |= !timeline_finish(layout->timeline, history.end_ns);
	return r;
}

static void json_interval(struct json *json, const struct layout *layout, struct interval time)
{
	time = overlap_of(time, layout->all);
	json_number(json, NULL, time.start_ns - layout->all.start_ns);
	json_number(json, NULL, length_of(time));
}

/* Five numbers each: start, length, activity, the tid that held the CPU or ended the wait, and that
 * one's name or the CPU. */
static void json_segments(struct json *json, struct layout *layout, const struct track *lane,
			  bool is_cpu)
{
	const struct state *state = reader_state(layout->export->reader);
	struct segments all =
		(is_cpu ? timeline_cpu : timeline_thread)(layout->timeline, lane->id, layout->all);
	json_open(json, "segments", "[");
	for (const struct segment *each = all.first; each != all.end; each++) {
		if (each->activity < ACTIVITY_RUNNING ||
		    (is_cpu && (!each->tid || each->tid == ID_UNKNOWN)))
			continue;
		json_interval(json, layout, each->time);
		json_number(json, NULL, each->activity - ACTIVITY_RUNNING);
		/* After an interrupt, the running task was only a bystander. */
		json_number(json, NULL,
			    each->tid != ID_UNKNOWN && (is_cpu || each->context == WAKE_TASK)
				    ? each->tid
				    : 0);
		if (is_cpu)
			json_number(
				json, NULL,
				name_of(layout, thread_name(state_thread(state, each->tid,
									 each->time.end_ns - 1))));
		else
			json_number_if(json, NULL, each->cpu != ID_UNKNOWN, each->cpu);
	}
	json_close(json, "]");
}

static void json_spans(struct json *json, const struct layout *layout, uint32_t tid)
{
	for (size_t i = 0; i < ARRAY_SIZE(layout->spans); i++) {
		vec_each(span, &layout->spans[i]) {
			if (span->tid != tid)
				continue;
			json_interval(json, layout,
				      (struct interval){span->start_ns,
							span->start_ns + span->duration_ns});
			json_number(json, NULL, span->name);
			json_number(json, NULL, span->is_open);
		}
	}
}

static void json_lanes(struct json *json, struct layout *layout, const lanes *all, bool is_cpu)
{
	json_open(json, is_cpu ? "cpus" : "threads", "[");
	vec_each(lane, all) {
		json_open(json, NULL, "{");
		json_number(json, "id", lane->id);
		json_number_if(json, "name", lane->name != NO_INDEX, lane->name);
		json_segments(json, layout, lane, is_cpu);
		json_open(json, "busy", "[");
		for (size_t slot = 0; lane->busy_ns && slot < SLOTS; slot++)
			json_number(json, NULL,
				    (uint64_t)(100.0 * (double)lane->busy_ns[slot] /
						       (double)layout->slot_ns +
					       0.5));
		json_close(json, "]");
		json_open(json, "spans", "[");
		if (!is_cpu)
			json_spans(json, layout, lane->id);
		json_close(json, "]");
		json_close(json, "}");
	}
	json_close(json, "]");
}

int html_timeline(struct export *export, const struct findings *findings,
		  const struct explanation *first, struct json *json, struct error *err)
{
	AUTO_VALUE(layout_clear)
	struct layout layout = {export, {export_start_ns(export), export_end_ns(export)}};
	layout.slot_ns = length_of(layout.all) / SLOTS + 1;
	int r = survey(&layout, err);
	if (r == 0)
		choose(&layout, findings, first);
	r = r < 0 ? r : fill(&layout, err);
	if (r < 0 || layout.is_out_of_memory)
		return r < 0 ? r : fail_memory(err);
	json_open(json, "timeline", "{");
	json_number(json, "known_from",
		    GREATER(export_switches_from_ns(export), layout.all.start_ns) -
			    layout.all.start_ns);
	json_number(json, "slot_ns", layout.slot_ns);
	json_number(json, "spans_left_out", layout.spans_left_out);
	json_open(json, "windows", "[");
	for (size_t i = 0; i < layout.window_count; i++)
		json_interval(json, &layout, layout.windows[i]);
	json_close(json, "]");
	json_lanes(json, &layout, &layout.cpus, true);
	json_lanes(json, &layout, &layout.threads, false);
	json_open(json, "names", "[");
	vec_each(name, &layout.names.names)
		json_string(json, NULL, *name);
	json_close(json, "]");
	json_close(json, "}");
	json_open(json, "gaps", "[");
	vec_each(gap, &layout.gaps) {
		json_open(json, NULL, "[");
		json_interval(json, &layout, (struct interval){gap->since_ns, gap->until_ns});
		json_number(json, NULL, gap->events);
		json_string(json, NULL, stream_name(gap->stream));
		json_string(json, NULL, gap->is_lost ? "lost" : "overwritten");
		json_close(json, "]");
	}
	json_close(json, "]");
	return layout.is_out_of_memory ? fail_memory(err) : 0;
}
