/* The inside of `struct timeline`, which its builder and its condenser share. */
#pragma once

#include "idmap.h"
#include "timeline.h"

/* A CPU's track has this plus its number for an id, and a thread's has its tid. */
#define CPU_TRACK (1ULL << 32)

struct track {
	VEC(struct packed_segment) kept;
	uint64_t kept_until_ns;
	struct segment current;
	uint64_t id;
	uint64_t woken_running_ns; /* when it was last woken while it seemed not to be waiting */
	uint64_t idle_until_ns;	   /* of a CPU */
	size_t last_found;	   /* look-ups mostly move on a little from the last */
};

struct shape_table {
	VEC(struct segment_shape) all;
	struct idmap by_hash;
};

struct timeline {
	struct shape_table shapes;
	uint64_t start_ns;
	const struct interval *windows;
	size_t window_count;
	segment_callback on_segment; /* may be NULL */
	void *context;
	VEC(struct track) tracks;
	struct idmap track_by_id;
	size_t kept_count;	/* in all tracks */
	uint64_t last_break_ns; /* when an event last showed that others before it are missing */
	uint64_t last_break_from_ns; /* the switch after which those are missing */
	uint64_t brief_ns;	     /* shorter segments of busy tracks have been merged */
	bool failed;
};

/* Valid until the next call. NULL for the idle task, and when memory ran out. */
static inline struct track *track_of(struct timeline *timeline, uint64_t id)
{
	uint32_t index = idmap_get(&timeline->track_by_id, id);
	if (index == NO_INDEX && id) {
		index = (uint32_t)timeline->tracks.count;
		struct segment first = {
			.time.start_ns = timeline->start_ns, .tid = ID_UNKNOWN, .cpu = ID_UNKNOWN};
		timeline->failed |= !idmap_push(&timeline->track_by_id, id, &timeline->tracks,
						(struct track){.current = first, .id = id});
	}
	return vec_at(&timeline->tracks, index);
}

/* Appends a segment that begins no earlier than the track's last one ends. */
void track_keep(struct timeline *timeline, struct track *track, const struct segment *segment);
void shape_table_clear(struct shape_table *shapes);

static inline struct segments track_segments(const struct track *track,
					     const struct shape_table *shapes)
{
	return (struct segments){track->kept.items, track->kept.count, shapes->all.items,
				 track->kept_until_ns};
}

/* Ends the track's current segment, and keeps that if it touches a window. */
static inline void begin_segment(struct timeline *timeline, struct track *track, uint64_t time_ns,
				 enum activity activity, uint32_t cpu)
{
	struct segment *ended = &track->current;
	ended->time.end_ns = time_ns = GREATER(time_ns, ended->time.start_ns);
	if (timeline->on_segment && track->id < CPU_TRACK && length_of(ended->time))
		timeline->on_segment(timeline->context, (uint32_t)track->id, ended);
	for (size_t i = 0; i < timeline->window_count; i++) {
		if (length_of(overlap_of(ended->time, timeline->windows[i]))) {
			track_keep(timeline, track, ended);
			break;
		}
	}
	*ended = (struct segment){.time.start_ns = time_ns,
				  .tid = ID_UNKNOWN,
				  .cpu = cpu,
				  .activity = (uint8_t)activity};
}
