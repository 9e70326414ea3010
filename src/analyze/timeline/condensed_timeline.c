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

/* Keeps one segment for each activity or holder, as long as all of theirs. */
static void merge(struct timeline *timeline, struct track *track, struct segments group)
{
	struct segment parts[GROUP_PARTS];
	uint64_t part_ns[GROUP_PARTS] = {0}, time_ns = segments_time_at(&group, 0);
	size_t count = 0;
	each_segment(at, &group) {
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
		parts[i].time = (struct interval){time_ns, time_ns + part_ns[i]};
		track_keep(timeline, track, &parts[i]);
	}
}

/* The brief segments with which the list begins. */
static struct segments brief_group(struct segments all, uint64_t brief_ns)
{
	uint64_t start_ns = segments_time_at(&all, 0), until_ns = start_ns;
	size_t count = 0;
	while (count < all.count && until_ns - start_ns < GROUP_SPAN * brief_ns &&
	       segments_time_at(&all, count + 1) - until_ns < brief_ns)
		until_ns = segments_time_at(&all, ++count);
	return (struct segments){all.items, count, all.shapes, until_ns};
}

/* Keeps the track's segments anew, with the timeline's own shapes in place of the old ones. */
static void condense_track(struct timeline *timeline, struct track *track,
			   const struct shape_table *old_shapes, uint64_t brief_ns)
{
	struct track old = *track;
	struct segments rest = track_segments(&old, old_shapes);
	track->kept = (typeof(track->kept)){0};
	struct segment first;
	while (rest.count && segments_time_at(&rest, 1) <= timeline->windows->start_ns)
		segments_take_first(&rest, &first);
	while (rest.count) {
		struct segments group = brief_group(rest, brief_ns);
		if (group.count > GROUP_PARTS) {
			merge(timeline, track, group);
			rest.items += group.count;
			rest.count -= group.count;
		} else if (segments_take_first(&rest, &first)) {
			track_keep(timeline, track, &first);
		}
	}
	vec_clear(&old.kept);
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
		struct shape_table old_shapes = timeline->shapes;
		timeline->shapes = (struct shape_table){0};
		vec_each(track, &timeline->tracks)
			condense_track(timeline, track, &old_shapes,
				       track->kept.count > busy_count ? timeline->brief_ns : 0);
		shape_table_clear(&old_shapes);
		if (timeline->failed)
			return false;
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
		struct segments kept = track_segments(track, &timeline->shapes);
		each_segment(segment, &kept)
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
