#include "timeline_tracks.h"

/* NO_INDEX when memory ran out. */
static uint32_t shape_index(struct shape_table *shapes, const struct segment *segment)
{
	struct segment_shape shape = {.start_high = (uint32_t)(segment->time.start_ns >> 32),
				      .tid = segment->tid,
				      .cpu = segment->cpu,
				      .prio = segment->prio,
				      .activity = segment->activity,
				      .context = segment->context & 0x3f,
				      .is_open = segment->is_open,
				      .is_merged = segment->is_merged};
	uint64_t words[2];
	_Static_assert(sizeof(words) == sizeof(shape), "a shape has no padding");
	memcpy(words, &shape, sizeof(words));
	uint64_t key = hash_words(words, ARRAY_SIZE(words));
	/* A shape whose key is taken has the next one that is free. */
	for (uint32_t index; (index = idmap_get(&shapes->by_hash, key)) != NO_INDEX; key++)
		if (memcmp(&shapes->all.items[index], words, sizeof(words)) == 0)
			return index;
	return idmap_intern(&shapes->by_hash, key, &shapes->all, shape);
}

void shape_table_clear(struct shape_table *shapes)
{
	vec_clear(&shapes->all);
	idmap_clear(&shapes->by_hash);
}

static void append(struct timeline *timeline, struct track *track, const struct segment *segment)
{
	struct packed_segment packed = {(uint32_t)segment->time.start_ns,
					shape_index(&timeline->shapes, segment)};
	timeline->failed |= packed.shape == NO_INDEX || !vec_push(&track->kept, packed);
	timeline->kept_count++;
}

void track_keep(struct timeline *timeline, struct track *track, const struct segment *segment)
{
	if (track->kept.count && track->kept_until_ns != segment->time.start_ns)
		append(timeline, track,
		       &(struct segment){.time.start_ns = track->kept_until_ns,
					 .tid = ID_UNKNOWN,
					 .cpu = ID_UNKNOWN});
	append(timeline, track, segment);
	track->kept_until_ns = segment->time.end_ns;
}

/*
 * The first index from `low` on whose time lies after this one, or else one more than the count.
 * It takes growing steps, and so is quick if that one is near.
 */
static inline size_t first_after(const struct segments *all, size_t low, uint64_t time_ns)
{
	size_t high = low;
	for (size_t step = 1; high <= all->count && segments_time_at(all, high) <= time_ns;
	     step *= 2) {
		low = high + 1;
		high = LESSER(high + step, all->count + 1);
	}
	return bisect(i, low, high, segments_time_at(all, i) <= time_ns);
}

static struct segments find(const struct timeline *timeline, uint64_t id, struct interval time)
{
	struct track *track = vec_at(&timeline->tracks, idmap_get(&timeline->track_by_id, id));
	if (!track || !track->kept.count || !length_of(time))
		return (struct segments){0};
	struct segments all = track_segments(track, &timeline->shapes);
	size_t first = track->last_found;
	if (first > all.count || segments_time_at(&all, first) > time.start_ns)
		first = 0;
	track->last_found = first = first_after(&all, first + 1, time.start_ns) - 1;
	size_t end = LESSER(first_after(&all, first, time.end_ns - 1), all.count);
	return (struct segments){all.items + first, end - first, all.shapes,
				 segments_time_at(&all, end)};
}

struct segments timeline_thread(const struct timeline *timeline, uint32_t tid, struct interval time)
{
	return find(timeline, tid, time);
}

struct segments timeline_cpu(const struct timeline *timeline, uint32_t cpu, struct interval time)
{
	return find(timeline, CPU_TRACK + cpu, time);
}
