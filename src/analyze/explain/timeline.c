#include "timeline.h"

#include "idmap.h"

#define CPU_TRACK (1ULL << 32)

/* The segments of one thread or CPU. */
struct track {
	VEC(struct segment) kept;
	struct segment current;
	uint64_t woken_running_ns; /* when it was last woken while it seemed not to be waiting */
	size_t last_found;	   /* look-ups mostly move on a little from the last */
};

struct timeline {
	uint64_t start_ns;
	const struct interval *windows;
	size_t window_count;
	VEC(struct track) tracks;
	struct idmap track_by_id;
	uint64_t last_break_ns; /* when a switch last showed that others before it are missing */
	bool failed;
};

struct timeline *timeline_new(uint64_t start_ns, const struct interval *windows,
			      size_t window_count)
{
	struct timeline *timeline = calloc(1, sizeof(*timeline));
	if (timeline)
		*timeline = (struct timeline){
			.start_ns = start_ns, .windows = windows, .window_count = window_count};
	return timeline;
}

void timeline_free(struct timeline *timeline)
{
	if (!timeline)
		return;
	vec_each(track, &timeline->tracks)
		vec_clear(&track->kept);
	vec_clear(&timeline->tracks);
	idmap_clear(&timeline->track_by_id);
	free(timeline);
}

/* Valid until the next call. NULL for the idle task, and when memory ran out. */
static inline struct track *track_of(struct timeline *timeline, uint64_t id)
{
	uint32_t index = idmap_get(&timeline->track_by_id, id);
	if (index == NO_INDEX && id) {
		index = (uint32_t)timeline->tracks.count;
		struct segment first = {
			.time.start_ns = timeline->start_ns, .tid = ID_UNKNOWN, .cpu = ID_UNKNOWN};
		timeline->failed |= !idmap_push(&timeline->track_by_id, id, &timeline->tracks,
						(struct track){.current = first});
	}
	return vec_at(&timeline->tracks, index);
}

/* Ends the track's current segment, and keeps that if it touches a window. */
static inline void begin_segment(struct timeline *timeline, struct track *track, uint64_t time_ns,
				 enum activity activity, uint32_t cpu)
{
	struct segment *ended = &track->current;
	ended->time.end_ns = time_ns = GREATER(time_ns, ended->time.start_ns);
	for (size_t i = 0; i < timeline->window_count; i++) {
		if (length_of(overlap_of(ended->time, timeline->windows[i]))) {
			timeline->failed |= !vec_push(&track->kept, *ended);
			break;
		}
	}
	*ended = (struct segment){.time.start_ns = time_ns,
				  .tid = ID_UNKNOWN,
				  .cpu = cpu,
				  .activity = (uint8_t)activity};
}

static enum activity activity_after(enum task_state state)
{
	switch (state) {
	case TASK_STATE_RUNNING:
	case TASK_STATE_PREEMPTED:
		return ACTIVITY_RUNNABLE;
	case TASK_STATE_BLOCKED:
		return ACTIVITY_BLOCKED;
	case TASK_STATE_IO_WAIT:
		return ACTIVITY_IO;
	case TASK_STATE_STOPPED:
	case TASK_STATE_TRACED:
		return ACTIVITY_STOPPED;
	case TASK_STATE_DEAD:
	case TASK_STATE_ZOMBIE:
		return ACTIVITY_ABSENT;
	default:
		return ACTIVITY_SLEEPING;
	}
}

/* An event shows what came before it. If that contradicts the last one, one between was lost. */
static inline void confirm(struct segment *segment, enum activity activity, uint32_t cpu)
{
	bool agrees = segment->activity == activity || segment->activity == ACTIVITY_UNKNOWN;
	segment->activity = agrees ? (uint8_t)activity : ACTIVITY_UNKNOWN;
	segment->cpu = cpu;
}

/* The thread that the CPU's last switch chose has left it unseen, nobody knows when or why. */
static void note_break(struct timeline *timeline, uint32_t tid, const struct event *event)
{
	struct track *track = track_of(timeline, tid);
	timeline->last_break_ns = event->time_ns;
	if (track && track->current.activity == ACTIVITY_RUNNING &&
	    track->current.cpu == event->cpu) {
		track->current.activity = ACTIVITY_UNKNOWN;
		begin_segment(timeline, track, event->time_ns, ACTIVITY_UNKNOWN, ID_UNKNOWN);
	}
}

/* A second wake-up suggests that it ran and slept again, if switches are missing meanwhile. */
static inline bool may_have_run_unseen(const struct timeline *timeline, const struct track *track)
{
	uint64_t since_ns = track->current.time.start_ns;
	return timeline->last_break_ns > since_ns && track->woken_running_ns > since_ns;
}

static void add_switch(struct timeline *timeline, const struct event *event)
{
	struct track *track = track_of(timeline, CPU_TRACK + event->cpu);
	if (track) {
		struct segment *held = &track->current;
		uint32_t chosen_tid = held->activity == ACTIVITY_UNKNOWN ? event->tid : held->tid;
		held->tid = chosen_tid == event->tid ? event->tid : ID_UNKNOWN;
		held->prio = (int16_t)event->prev.prio;
		begin_segment(timeline, track, event->time_ns, ACTIVITY_RUNNING, event->cpu);
		held->tid = event->other_tid;
		held->prio = (int16_t)event->other_prio;
		if (chosen_tid != event->tid)
			note_break(timeline, chosen_tid, event);
	}
	if ((track = track_of(timeline, event->tid))) {
		confirm(&track->current, ACTIVITY_RUNNING, event->cpu);
		begin_segment(timeline, track, event->time_ns, activity_after(event->prev.state),
			      event->cpu);
	}
	if ((track = track_of(timeline, event->other_tid))) {
		if (segment_is_wait(&track->current) &&
		    track->current.time.start_ns - track->woken_running_ns <= EARLY_WAKEUP_MAX_NS)
			track->current.activity = ACTIVITY_RUNNABLE;
		confirm(&track->current, ACTIVITY_RUNNABLE, event->cpu);
		if (may_have_run_unseen(timeline, track))
			track->current.activity = ACTIVITY_UNKNOWN;
		begin_segment(timeline, track, event->time_ns, ACTIVITY_RUNNING, event->cpu);
	}
}

static void add_wakeup(struct timeline *timeline, struct track *track, const struct event *event)
{
	struct segment *wait = &track->current;
	if (event->type == EVENT_WAKEUP_NEW) {
		wait->activity = ACTIVITY_ABSENT;
	} else if (wait->activity == ACTIVITY_RUNNING || wait->activity == ACTIVITY_RUNNABLE) {
		track->woken_running_ns = event->time_ns;
		return;
	} else if (wait->activity == ACTIVITY_UNKNOWN) {
		wait->activity = ACTIVITY_SLEEPING;
	}
	wait->tid = event->tid;
	wait->cpu = event->cpu;
	wait->context = (uint8_t)event->wake.context;
	/* The kernel chooses its CPU only after this event. */
	begin_segment(timeline, track, event->time_ns, ACTIVITY_RUNNABLE, ID_UNKNOWN);
}

bool timeline_add(struct timeline *timeline, const struct event *event)
{
	if (event->type == EVENT_SWITCH) {
		add_switch(timeline, event);
		return !timeline->failed;
	}
	struct track *track = track_of(timeline, event->other_tid);
	if (track && event->type == EVENT_MIGRATION) {
		confirm(&track->current, ACTIVITY_RUNNABLE, event->wake.target_cpu);
		begin_segment(timeline, track, event->time_ns, ACTIVITY_RUNNABLE, ID_UNKNOWN);
	} else if (track) {
		add_wakeup(timeline, track, event);
	}
	return !timeline->failed;
}

bool timeline_finish(struct timeline *timeline, uint64_t end_ns)
{
	vec_each(track, &timeline->tracks) {
		track->current.is_open = true;
		begin_segment(timeline, track, end_ns, ACTIVITY_UNKNOWN, ID_UNKNOWN);
	}
	return !timeline->failed;
}

static inline bool lies_after(const struct segment *segment, uint64_t time_ns, bool by_start)
{
	return (by_start ? segment->time.start_ns : segment->time.end_ns) > time_ns;
}

/* The index of the first segment from `low` on whose start, or else whose end, lies after the time.
 * It takes growing steps, and so is quick if that one is near. */
static inline size_t first_after(const struct track *track, size_t low, uint64_t time_ns,
				 bool by_start)
{
	size_t high = low;
	for (size_t step = 1;
	     high < track->kept.count && !lies_after(&track->kept.items[high], time_ns, by_start);
	     step *= 2) {
		low = high + 1;
		high = LESSER(high + step, track->kept.count);
	}
	return bisect(i, low, high, !lies_after(&track->kept.items[i], time_ns, by_start));
}

static struct segments find(const struct timeline *timeline, uint64_t id, struct interval time)
{
	struct track *track = vec_at(&timeline->tracks, idmap_get(&timeline->track_by_id, id));
	if (!track || !track->kept.count || !length_of(time))
		return (struct segments){0};
	const struct segment *kept = track->kept.items;
	size_t first = track->last_found;
	if (first && lies_after(&kept[first - 1], time.start_ns, false))
		first = 0;
	track->last_found = first = first_after(track, first, time.start_ns, false);
	return (struct segments){kept + first,
				 kept + first_after(track, first, time.end_ns - 1, true)};
}

struct segments timeline_thread(const struct timeline *timeline, uint32_t tid, struct interval time)
{
	return find(timeline, tid, time);
}

struct segments timeline_cpu(const struct timeline *timeline, uint32_t cpu, struct interval time)
{
	return find(timeline, CPU_TRACK + cpu, time);
}
