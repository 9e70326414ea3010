#include "app_feed.h"

#include <fcntl.h>

/* Between two updates of its state, the recorder passes on the greetings that have come. */
#define GREETING_UPDATES 2

void app_feed_greet(struct app_feed *feed, const struct greeting *greeting)
{
	vec_each(known, &feed->greetings)
		if (memcmp(known, greeting, sizeof(*known)) == 0)
			return;
	(void)vec_push(&feed->greetings, *greeting);
	if (feed->greetings.count < 2 * feed->greetings_checked + ENDED_RINGS_MAX)
		return;
	size_t kept = 0;
	vec_each(known, &feed->greetings)
		if (faccessat(feed->folder_fd, ring_file_name(known->ring_id).text, F_OK,
			      AT_SYMLINK_NOFOLLOW) == 0)
			feed->greetings.items[kept++] = *known;
	feed->greetings.count = feed->greetings_checked = kept;
}

static uint64_t writer_key(uint64_t ring_id, const struct page_header *header)
{
	uint32_t writer[2] = {header->writer, header->chain};
	return hash_bytes(ring_id, writer, sizeof(writer));
}

/* NULL when memory ran out, and then its events are merely taken again. */
static struct thread_mark *mark_of(struct app_feed *feed, uint64_t key)
{
	uint32_t index = idmap_get(&feed->now.by_writer, key);
	if (index == NO_INDEX) {
		uint32_t old = idmap_get(&feed->before.by_writer, key);
		index = (uint32_t)feed->now.all.count;
		if (!vec_push(&feed->now.all, old == NO_INDEX ? (struct thread_mark){0}
							      : feed->before.all.items[old]) ||
		    !idmap_put(&feed->now.by_writer, key, index))
			return NULL;
	}
	return vec_at(&feed->now.all, index);
}

/* A program makes its ring before it greets the recorder, and only that says whose ring it is. */
static bool is_deferred(struct app_feed *feed, const struct ring_file *file)
{
	vec_each(greeting, &feed->greetings)
		if (greeting->ring_id == file->id)
			return false;
	uint32_t updates = idmap_get(&feed->before.ungreeted_rings, feed->ring_id);
	updates = updates == NO_INDEX ? 0 : LESSER(updates + feed->has_updated, GREETING_UPDATES);
	return idmap_put(&feed->now.ungreeted_rings, feed->ring_id, updates) &&
	       updates < GREETING_UPDATES && feed->settled_ns != UINT64_MAX;
}

static bool wants_file(void *context, const struct ring_file *file)
{
	struct app_feed *feed = context;
	feed->ring_id = program_rings_id(feed->rings, file);
	bool is_done =
		!file->running && idmap_get(&feed->before.ended_rings, feed->ring_id) != NO_INDEX;
	if (!is_done && is_deferred(feed, file))
		return false;
	if (!file->running)
		idmap_mark(&feed->now.ended_rings, feed->ring_id);
	return !is_done;
}

/* The program may be writing the header, so this can be wrong for a page that is being reused. */
static bool wants_page(void *context, const struct page_header *header)
{
	struct app_feed *feed = context;
	const struct thread_mark *mark = mark_of(feed, writer_key(feed->ring_id, header));
	return !mark || header->events_before > mark->page_start ||
	       (header->events_before == mark->page_start &&
		header->committed_bytes > mark->page_bytes);
}

static void keep_new(struct app_feed *feed, struct app_ring *ring)
{
	size_t kept = 0;
	for (struct page *page = ring->pages; page && page < ring->pages + ring->page_count;
	     page++) {
		struct thread_mark *mark =
			mark_of(feed, writer_key(page->header.ring_id, &page->header));
		struct thread_mark end = {.page_start = page->header.events_before,
					  .events = page_events_after(page),
					  .page_bytes = page->header.committed_bytes};
		if (mark && end.events <= mark->events)
			continue;
		if (mark) {
			page_drop_before(page, mark->events);
			*mark = end;
		}
		memmove(&ring->pages[kept++], page, sizeof(*page));
	}
	ring->page_count = kept;
}

void app_feed_take(struct app_feed *feed, const struct ring_identity *identity, uint64_t settled_ns,
		   struct program_rings *rings)
{
	vec_clear(&feed->before.all);
	idmap_clear(&feed->before.by_writer);
	idmap_clear(&feed->before.ended_rings);
	idmap_clear(&feed->before.ungreeted_rings);
	feed->has_updated = settled_ns != feed->settled_ns;
	feed->settled_ns = settled_ns;
	feed->before = feed->now;
	feed->now = (struct thread_marks){0};
	feed->filter = (struct page_filter){wants_page, feed};
	feed->rings = rings;
	*rings = (struct program_rings){.wants_file = wants_file, .filter = &feed->filter};
	struct summary unused = {0};
	program_rings_gather(rings,
			     &(struct programs_view){.folder_fd = feed->folder_fd,
						     .greetings = feed->greetings.items,
						     .greeting_count = feed->greetings.count},
			     identity, &unused);
	vec_each(gathered, &rings->all)
		keep_new(feed, &gathered->ring);
}
