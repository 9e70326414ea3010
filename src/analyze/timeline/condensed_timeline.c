#include "condensed_timeline.h"

#include "timeline_tracks.h"

/* A group of brief segments spans this many times the limit of brevity, and becomes a few parts. */
#define GROUP_SPAN 8
#define GROUP_PARTS 4
#define BRIEF_FIRST_NS (16 * NS_PER_US)
#define BRIEF_MAX_NS (4 * NS_PER_S)

/* What is kept of a merged segment. A wait is worth nothing without the moment of its end. */
static struct segment part_for(const struct track *track, const struct segment *segment)
{
	bool is_known =
		segment->activity == ACTIVITY_RUNNING || segment->activity == ACTIVITY_RUNNABLE;
	return (struct segment){.tid = track->id >= CPU_TRACK ? segment->tid : ID_UNKNOWN,
				.cpu = is_known ? segment->cpu : ID_UNKNOWN,
				.activity = is_known ? segment->activity : ACTIVITY_UNKNOWN,
				.is_merged = true,
				.prio = segment->prio};
}

/* Writes one segment for each activity or holder, as long as all of theirs. Returns how many. */
static size_t merge(const struct track *track, struct segments group, struct segment *to)
{
	struct segment parts[GROUP_PARTS];
	uint64_t part_ns[GROUP_PARTS] = {0}, time_ns = group.first->time.start_ns;
	size_t count = 0;
	for (const struct segment *at = group.first; at != group.end; at++) {
		struct segment part = part_for(track, at);
		size_t i = 0;
		while (i < count &&
		       (parts[i].activity != part.activity || parts[i].tid != part.tid))
			i++;
		if (i == GROUP_PARTS)
			parts[--i] = part_for(track, &(struct segment){.tid = ID_UNKNOWN});
		else if (i == count)
			parts[count++] = part;
		part_ns[i] += length_of(at->time);
	}
	for (size_t i = 0; i < count; time_ns += part_ns[i++]) {
		to[i] = parts[i];
		to[i].time = (struct interval){time_ns, time_ns + part_ns[i]};
	}
	return count;
}

static void condense_track(struct track *track, uint64_t from_ns, uint64_t brief_ns)
{
	struct segment *to = track->kept.items;
	const struct segment *at = to, *end = to + track->kept.count;
	while (at != end && at->time.end_ns <= from_ns)
		at++;
	while (at != end) {
		struct segments group = {at, at};
		while (group.end != end && length_of(group.end->time) < brief_ns &&
		       group.end->time.start_ns - at->time.start_ns < GROUP_SPAN * brief_ns)
			group.end++;
		if (group.end - at > GROUP_PARTS) {
			to += merge(track, group, to);
			at = group.end;
		} else {
			*to++ = *at++;
		}
	}
	track->kept.count = (size_t)(to - track->kept.items);
}

/* A thread that was busy once would otherwise keep all its room. */
static void give_room_back(struct track *track)
{
	size_t capacity = 2 * track->kept.count + 1;
	struct segment *items = 2 * capacity < track->kept.capacity
					? reallocarray(track->kept.items, capacity, sizeof(*items))
					: NULL;
	if (items) {
		track->kept.items = items;
		track->kept.capacity = capacity;
	}
}

bool timeline_condense(struct timeline *timeline, size_t most)
{
	if (timeline->tracks.count > most / 2)
		return false;
	if (timeline->kept_count <= most)
		return true;
	timeline->brief_ns = GREATER(timeline->brief_ns, BRIEF_FIRST_NS);
	for (; timeline->brief_ns < BRIEF_MAX_NS; timeline->brief_ns *= 2) {
		size_t busy_count = timeline->kept_count / timeline->tracks.count / 2;
		timeline->kept_count = 0;
		vec_each(track, &timeline->tracks) {
			if (track->kept.count)
				condense_track(track, timeline->windows->start_ns,
					       track->kept.count > busy_count ? timeline->brief_ns
									      : 0);
			give_room_back(track);
			timeline->kept_count += track->kept.count;
		}
		if (timeline->kept_count <= most / 4 * 3)
			return true;
	}
	return false;
}

static void save_segment(const struct track *track, const struct segment *segment, uint64_t end_ns,
			 struct bytes *records)
{
	struct segment_facts facts = {.duration_ns = end_ns - segment->time.start_ns,
				      .id = (uint32_t)track->id,
				      .tid = segment->tid,
				      .cpu = segment->cpu,
				      .prio = segment->prio,
				      .activity = segment->activity,
				      .context = segment->context,
				      .flags = (track->id >= CPU_TRACK ? SEGMENT_IS_OF_CPU : 0) |
					       (segment->is_merged ? SEGMENT_IS_MERGED : 0)};
	state_record_append(records, &(struct state_record){.type = STATE_SEGMENT,
							    .time_ns = segment->time.start_ns,
							    .segment = facts});
}

void timeline_save(const struct timeline *timeline, uint64_t until_ns, struct bytes *records)
{
	vec_each(track, &timeline->tracks) {
		vec_each(segment, &track->kept)
			save_segment(track, segment, segment->time.end_ns, records);
		save_segment(track, &track->current,
			     GREATER(until_ns, track->current.time.start_ns), records);
	}
}

static void restore_segment(struct timeline *timeline, const struct saved_segment *saved,
			    uint64_t until_ns)
{
	const struct segment_facts *facts = &saved->facts;
	bool is_of_cpu = facts->flags & SEGMENT_IS_OF_CPU;
	struct track *track = track_of(timeline, facts->id + (is_of_cpu ? CPU_TRACK : 0));
	if (!track || saved->start_ns >= until_ns || facts->activity > ACTIVITY_STOPPED)
		return;
	uint64_t end_ns = saved->start_ns + LESSER(facts->duration_ns, until_ns - saved->start_ns);
	struct segment *current = &track->current;
	begin_segment(timeline, track, saved->start_ns, facts->activity, facts->cpu);
	current->prio = facts->prio;
	current->is_merged = facts->flags & SEGMENT_IS_MERGED;
	/* The rings' own events will say how it ended. */
	bool goes_on = end_ns == until_ns && !current->is_merged;
	current->tid = goes_on && !is_of_cpu ? ID_UNKNOWN : facts->tid;
	current->context = goes_on ? WAKE_UNKNOWN : facts->context;
	if (!goes_on)
		begin_segment(timeline, track, end_ns, ACTIVITY_UNKNOWN, ID_UNKNOWN);
}

bool timeline_restore(struct timeline *timeline, const struct state *state, uint64_t until_ns)
{
	const struct saved_segment *saved;
	for (size_t i = 0; (saved = state_segment_at(state, i)); i++)
		restore_segment(timeline, saved, until_ns);
	return !timeline->failed;
}
