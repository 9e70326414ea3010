#include "ring.h"

#include "cleanup.h"

size_t ring_filled_pages(const struct ring_view *ring)
{
	return LESSER(ring->sequence, ring->page_count);
}

static bool copy_page(const struct ring_view *ring, uint64_t sequence, struct page *copy)
{
	return page_copy(&ring->pages[(sequence - 1) % ring->page_count], sequence, copy);
}

/* Drops the records that were committed after the view was taken. */
static void trim(struct page *page, uint64_t events)
{
	struct record_walk walk = page_records(page);
	struct record record;
	for (uint64_t seen = page->header.events_before; seen < events; seen++)
		if (record_next(&walk, &record) <= 0)
			break;
	page->header.committed_bytes = (uint32_t)walk.cursor.offset;
	memset(page->data + walk.cursor.offset, 0, PAGE_DATA_BYTES - walk.cursor.offset);
}

static void account(const struct ring_view *ring, const struct page *oldest, uint64_t view_ns,
		    struct ring_copy *copy)
{
	copy->overwritten =
		oldest ? LESSER(oldest->header.events_before, ring->events) : ring->events;
	copy->events = ring->events - copy->overwritten;
	if (copy->overwritten)
		copy->complete_from_ns = copy->events ? oldest->header.base_time : view_ns;
}

struct ring_copy ring_copy(const struct ring_view *ring, uint64_t view_ns, struct page *buffer)
{
	struct ring_copy copy = {.pages = buffer};
	bool follows_gap = false;
	/* Oldest first, to stay ahead of the writer. */
	for (size_t left = ring_filled_pages(ring); left; left--) {
		struct page *page = &buffer[copy.page_count];
		if (!copy_page(ring, ring->sequence - left + 1, page)) {
			follows_gap = true;
			continue;
		}
		if (page->header.events_before >= ring->events || !page->header.committed_bytes)
			continue;
		/* A writer may leave a page out. If events are missing, it has overtaken us. */
		if (follows_gap && copy.page_count &&
		    page_events_after(page - 1) != page->header.events_before) {
			*buffer = *page;
			copy.page_count = 0;
		}
		follows_gap = false;
		copy.page_count++;
	}
	if (follows_gap && copy.page_count &&
	    page_events_after(&buffer[copy.page_count - 1]) < ring->events)
		copy.page_count = 0;
	if (copy.page_count)
		trim(&buffer[copy.page_count - 1], ring->events);
	account(ring, copy.page_count ? buffer : NULL, view_ns, &copy);
	return copy;
}

struct ring_copy ring_measure(const struct ring_view *ring, uint64_t view_ns, uint64_t *oldest_ns)
{
	struct ring_copy figures = {.page_count = ring_filled_pages(ring)};
	struct page oldest;
	while (figures.page_count &&
	       !copy_page(ring, ring->sequence - figures.page_count + 1, &oldest))
		figures.page_count--;
	account(ring, figures.page_count ? &oldest : NULL, view_ns, &figures);
	*oldest_ns = figures.page_count ? oldest.header.base_time : 0;
	return figures;
}

void ring_copy_cut(struct ring_copy *copy, uint64_t end_ns)
{
	while (copy->page_count &&
	       page_span(&copy->pages[copy->page_count - 1]).first_time > end_ns)
		copy->page_count--;
	copy->events = 0;
	copy->complete_from_ns = LESSER(copy->complete_from_ns, end_ns);
	if (!copy->page_count)
		return;
	struct page *last = &copy->pages[copy->page_count - 1];
	struct record_walk walk = page_records(last);
	uint64_t events = last->header.events_before;
	for (struct record record; record_next(&walk, &record) > 0 && record.time <= end_ns;)
		events++;
	trim(last, events);
	copy->events = events - copy->overwritten;
}

size_t ring_follow(const struct ring_view *ring, struct ring_cursor *cursor, struct page *buffer,
		   size_t most)
{
	size_t count = 0;
	uint64_t sequence = GREATER(cursor->sequence, ring->sequence - ring_filled_pages(ring) + 1);
	for (; count < most && sequence <= ring->sequence; sequence++) {
		struct page *page = &buffer[count];
		if (!copy_page(ring, sequence, page)) {
			if (count)
				break;
			continue;
		}
		if (!count)
			page_drop_before(page, cursor->events);
		cursor->sequence = sequence;
		count += page->header.committed_bytes != 0;
	}
	if (count)
		cursor->events = page_events_after(&buffer[count - 1]);
	return count;
}
