#include "long_stalls.h"

#include "clocks.h"
#include "condensed_timeline.h"
#include "ring_merge.h"
#include "source.h"

/* What came just before a stall tells how its threads began their waits. */
#define LEAD_NS (100 * NS_PER_MS)
/* Its segments take up to this part of the memory that the scheduler's rings have. */
#define MEMORY_DIVISOR 4
/* It stays this part of a ring behind the writers, where every CPU's events are in place. */
#define UNREAD_DIVISOR 8
#define EVENTS_PER_CONDENSING 4096

struct long_stalls {
	struct interval window;
	uint64_t start_wanted_until_ns, wanted_until_ns;

	/* Once the window's start is about to be overwritten: */
	struct timeline *timeline;
	struct interval known;
	struct ring_merge merge;
};

static void forget(struct long_stalls *stalls)
{
	timeline_free(TAKE(stalls->timeline));
	ring_merge_clear(&stalls->merge);
}

void long_stalls_keep(struct long_stalls *stalls, uint64_t since_ns, uint64_t until_ns)
{
	if (!stalls)
		return;
	uint64_t from_ns = since_ns - LESSER(since_ns, LEAD_NS);
	/* An older stall may have ended, and still be waiting for its snapshot. */
	if (from_ns <= stalls->window.start_ns || monotonic_ns() > stalls->start_wanted_until_ns) {
		stalls->window = (struct interval){from_ns, UINT64_MAX};
		stalls->start_wanted_until_ns = until_ns;
	}
	stalls->wanted_until_ns = until_ns;
}

static bool list_scheduler_rings(const struct source_setup *setup, ring_views *rings)
{
	if (!setup->all_rings(setup->context, rings))
		return false;
	size_t count = 0;
	vec_each(ring, rings)
		if (ring->stream == STREAM_SCHED)
			rings->items[count++] = *ring;
	rings->count = count;
	return true;
}

/* From when on all rings would still have every event, if each had only this part of its pages. */
static uint64_t complete_from_ns(const ring_views *rings, unsigned divisor)
{
	uint64_t latest_ns = 0;
	vec_each(ring, rings) {
		uint64_t pages = GREATER(ring->page_count / divisor, 2);
		if (ring->sequence > pages) {
			const struct page *oldest =
				&ring->pages[(ring->sequence - pages) % ring->page_count];
			latest_ns = GREATER(latest_ns, oldest->header.base_time);
		}
	}
	return latest_ns;
}

/* False if it has to begin afresh. */
static bool read_until(struct long_stalls *stalls, const ring_views *rings, uint64_t until_ns)
{
	size_t most = rings->count * rings->items->page_count * PAGE_BYTES / MEMORY_DIVISOR /
		      sizeof(struct segment);
	if (!ring_merge_resume(&stalls->merge, rings, stalls->known.start_ns))
		return false;
	struct event event;
	for (size_t count = 1; ring_merge_next(&stalls->merge, until_ns, &event); count++)
		if (!timeline_add(stalls->timeline, &event) ||
		    (count % EVENTS_PER_CONDENSING == 0 &&
		     !timeline_condense(stalls->timeline, most)))
			return false;
	stalls->known.end_ns = GREATER(stalls->known.end_ns, until_ns);
	return !stalls->merge.was_overtaken && timeline_condense(stalls->timeline, most);
}

static void refresh(void *context, const struct source_setup *setup)
{
	struct long_stalls *stalls = context;
	AUTO_VEC ring_views rings = {0};
	uint64_t until_ns = 0;
	if (stalls->wanted_until_ns > monotonic_ns() && list_scheduler_rings(setup, &rings))
		until_ns = complete_from_ns(&rings, 2);
	if (until_ns <= stalls->window.start_ns) {
		forget(stalls);
		return;
	}
	if (!stalls->timeline) {
		/* Not quite the oldest, which would be gone before it is read. */
		uint64_t oldest_ns = complete_from_ns(&rings, 1);
		uint64_t start_ns =
			oldest_ns ? oldest_ns + (until_ns - LESSER(oldest_ns, until_ns)) / 16 : 0;
		start_ns = GREATER(start_ns, stalls->window.start_ns);
		stalls->known = (struct interval){start_ns, start_ns};
		stalls->timeline = timeline_new(start_ns, &stalls->window, 1);
	}
	if (stalls->timeline &&
	    !read_until(stalls, &rings, complete_from_ns(&rings, UNREAD_DIVISOR)))
		forget(stalls);
}

static bool gather(const void *context, struct contents *contents, bool with_history)
{
	const struct long_stalls *stalls = context;
	struct summary *summary = &contents->summary;
	uint64_t rings_from_ns = summary->streams[STREAM_SCHED].complete_from_ns;
	if (!with_history || !stalls->timeline || stalls->known.end_ns < rings_from_ns)
		return true;
	uint64_t from_ns = GREATER(stalls->known.start_ns, stalls->window.start_ns);
	for (unsigned stream = STREAM_SCHED + 1; stream < STREAM_END; stream++)
		if (stream_is(stream, STREAM_IS_HISTORY))
			from_ns = GREATER(from_ns, summary->streams[stream].complete_from_ns);
	if (from_ns >= summary->complete_from_ns)
		return true;
	summary->condensed_from_ns = from_ns;
	contents->oldest_ns = LESSER(contents->oldest_ns, from_ns);
	timeline_save(stalls->timeline, stalls->known.end_ns, &contents->tables);
	return !contents->tables.failed;
}

static int open_source(struct source_setup *setup, void **ret, struct error *err)
{
	*ret = setup->long_stalls = calloc(1, sizeof(struct long_stalls));
	return *ret ? 0 : fail_memory(err);
}

static void close_source(void *stalls)
{
	forget(stalls);
	free(stalls);
}

const struct source_type long_stalls_source = {
	.events = "history of long stalls",
	.open = open_source,
	.close = close_source,
	.refresh = refresh,
	.gather = gather,
};
