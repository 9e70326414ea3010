/* Builds a timeline from events. */
#include "timeline_tracks.h"

/* A sample can come between a switch's event and the switch itself. */
#define SWITCH_MAX_NS (20 * NS_PER_US)
/* A thread that runs this soon after a break, with no wake-up, was woken in that break. */
#define BREAK_REACH_NS (20 * NS_PER_MS)
#define NORMAL_PRIO 120

struct timeline *timeline_new(uint64_t start_ns, const struct interval *windows,
			      size_t window_count)
{
	struct timeline *timeline = calloc(1, sizeof(*timeline));
	if (timeline)
		*timeline = (struct timeline){
			.start_ns = start_ns, .windows = windows, .window_count = window_count};
	return timeline;
}

struct timeline *timeline_new_streaming(uint64_t start_ns, segment_callback on_segment,
					void *context)
{
	struct timeline *timeline = timeline_new(start_ns, NULL, 0);
	if (timeline) {
		timeline->on_segment = on_segment;
		timeline->context = context;
	}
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
	shape_table_clear(&timeline->shapes);
	free(timeline);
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
static void note_break(struct timeline *timeline, uint32_t tid, uint64_t chosen_ns,
		       const struct event *event)
{
	struct track *track = track_of(timeline, tid);
	timeline->last_break_from_ns = chosen_ns;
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

/* A thread of which nothing is known has hardly been waiting for a CPU that was idle meanwhile. */
static inline bool may_have_woken_unseen(const struct timeline *timeline, const struct track *track,
					 uint64_t idle_until_ns)
{
	uint64_t since_ns = track->current.time.start_ns;
	return track->current.activity == ACTIVITY_UNKNOWN && timeline->last_break_ns &&
	       timeline->last_break_ns >= since_ns && idle_until_ns > since_ns;
}

/*
 * A thread turns up on a CPU, and the wake-up that ended its wait is missing. It would have had
 * that CPU if it had been runnable when that was last idle, so the wait lasted until then at least,
 * or until the start of a break that has only just ended.
 */
static inline void end_unwoken_wait(struct timeline *timeline, struct track *track,
				    uint64_t idle_until_ns, uint64_t now_ns)
{
	if (!segment_is_wait(&track->current))
		return;
	uint64_t until_ns = idle_until_ns;
	if (timeline->last_break_ns + BREAK_REACH_NS > now_ns)
		until_ns = GREATER(until_ns, timeline->last_break_from_ns);
	if (until_ns <= track->current.time.start_ns)
		return;
	track->current.cpu = ID_UNKNOWN;
	begin_segment(timeline, track, until_ns, ACTIVITY_UNKNOWN, ID_UNKNOWN);
}

/* A thread turns up on a CPU with no switch to it. It had not come by the start of that break. */
static inline void end_wait_for_cpu(struct timeline *timeline, struct track *track, uint32_t cpu)
{
	if (track->current.activity != ACTIVITY_RUNNABLE || may_have_run_unseen(timeline, track) ||
	    timeline->last_break_from_ns <= track->current.time.start_ns)
		return;
	track->current.cpu = cpu;
	begin_segment(timeline, track, timeline->last_break_from_ns, ACTIVITY_UNKNOWN, ID_UNKNOWN);
}

static void add_switch(struct timeline *timeline, const struct event *event)
{
	struct track *track = track_of(timeline, CPU_TRACK + event->cpu);
	if (!track)
		return;
	if (!event->tid)
		track->idle_until_ns = event->time_ns;
	uint64_t idle_until_ns = track->idle_until_ns;
	struct segment *held = &track->current;
	uint32_t chosen_tid = held->activity == ACTIVITY_UNKNOWN ? event->tid : held->tid;
	uint64_t chosen_ns = held->time.start_ns;
	bool came_unseen = chosen_tid != event->tid;
	held->tid = came_unseen ? ID_UNKNOWN : event->tid;
	held->prio = (int16_t)event->prev.prio;
	begin_segment(timeline, track, event->time_ns, ACTIVITY_RUNNING, event->cpu);
	held->tid = event->other_tid;
	held->prio = (int16_t)event->other_prio;
	if (came_unseen)
		note_break(timeline, chosen_tid, chosen_ns, event);
	if ((track = track_of(timeline, event->tid))) {
		if (came_unseen)
			end_wait_for_cpu(timeline, track, event->cpu);
		end_unwoken_wait(timeline, track, idle_until_ns, event->time_ns);
		confirm(&track->current, came_unseen ? ACTIVITY_UNKNOWN : ACTIVITY_RUNNING,
			event->cpu);
		begin_segment(timeline, track, event->time_ns, activity_after(event->prev.state),
			      event->cpu);
	}
	if ((track = track_of(timeline, event->other_tid))) {
		if (segment_is_wait(&track->current) &&
		    track->current.time.start_ns - track->woken_running_ns <= EARLY_WAKEUP_MAX_NS)
			track->current.activity = ACTIVITY_RUNNABLE;
		bool lacks_events = segment_is_wait(&track->current) ||
				    may_have_run_unseen(timeline, track) ||
				    may_have_woken_unseen(timeline, track, idle_until_ns);
		end_unwoken_wait(timeline, track, idle_until_ns, event->time_ns);
		confirm(&track->current, lacks_events ? ACTIVITY_UNKNOWN : ACTIVITY_RUNNABLE,
			event->cpu);
		begin_segment(timeline, track, event->time_ns, ACTIVITY_RUNNING, event->cpu);
	}
}

/* Any event shows which thread is running. If that is news, the switch to it is missing. */
static inline void note_running(struct timeline *timeline, const struct event *event)
{
	struct track *track = track_of(timeline, CPU_TRACK + event->cpu);
	if (!track || track->current.tid == event->tid ||
	    track->current.activity == ACTIVITY_UNKNOWN ||
	    event->time_ns < track->current.time.start_ns + SWITCH_MAX_NS)
		return;
	uint32_t chosen_tid = track->current.tid;
	uint64_t chosen_ns = track->current.time.start_ns, idle_until_ns = track->idle_until_ns;
	track->current.tid = ID_UNKNOWN;
	begin_segment(timeline, track, event->time_ns, ACTIVITY_RUNNING, event->cpu);
	track->current.tid = event->tid;
	track->current.prio = NORMAL_PRIO;
	note_break(timeline, chosen_tid, chosen_ns, event);
	if ((track = track_of(timeline, event->tid))) {
		end_wait_for_cpu(timeline, track, event->cpu);
		end_unwoken_wait(timeline, track, idle_until_ns, event->time_ns);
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
	note_running(timeline, event);
	struct track *track = event_has_other(event) ? track_of(timeline, event->other_tid) : NULL;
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
