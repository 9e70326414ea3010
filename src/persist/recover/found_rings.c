#include "found_rings.h"

#include "cleanup.h"

#define PAGE_EVENTS_MAX (PAGE_DATA_BYTES / sizeof(struct sized_record))

/* Whether one writer can have written both, in this order. */
static bool fits(const struct page *a, const struct page *b)
{
	struct page_span span = page_span(a);
	uint64_t events = a->header.events_before + span.events;
	if (span.last_time > b->header.base_time || events > b->header.events_before)
		return false;
	/* Only this stream's count can leap, by what the kernel has overwritten. */
	return a->header.stream == STREAM_TRACE ||
	       (b->header.events_before - events) / PAGE_EVENTS_MAX <=
		       b->header.sequence - a->header.sequence;
}

/* Every page states the capacity. It is believed where two neighbours agree. */
static uint32_t capacity_of(struct found ring)
{
	for (size_t i = 1; i < ring.count; i++)
		if (ring.pages[i].header.chain == ring.pages[i - 1].header.chain)
			return ring.pages[i].header.chain;
	return ring.pages->header.chain;
}

/* A page whose sequence number is damaged must not make all the others seem old. */
static uint64_t newest_sequence(struct found ring, uint32_t capacity)
{
	size_t last = ring.count - 1;
	while (last &&
	       ring.pages[last].header.sequence - ring.pages[last - 1].header.sequence > capacity)
		last--;
	return ring.pages[last ? last : ring.count - 1].header.sequence;
}

/* Do this first, since pages of a mirror's unfinished pass would make the rest seem stale. */
static void keep_until(struct found *ring, uint64_t until_ns)
{
	size_t kept = 0;
	each_found(page, *ring)
		if (page_is_damaged(page) || page->header.base_time <= until_ns)
			memmove(&ring->pages[kept++], page, sizeof(*page));
	ring->count = kept;
}

/* Drops what is damaged, and stale copies of pages that the ring has since overwritten. */
static void keep_current(struct found *ring, struct mended_ring *mended)
{
	mended->capacity_pages = GREATER(capacity_of(*ring), 1);
	uint64_t newest = newest_sequence(*ring, mended->capacity_pages);
	size_t kept = 0;
	each_found(page, *ring) {
		uint64_t sequence = page->header.sequence;
		if (sequence <= newest && newest - sequence >= mended->capacity_pages)
			continue;
		if (sequence > newest || page_is_damaged(page))
			mended->bad_pages++;
		else if (page->header.committed_bytes)
			memmove(&ring->pages[kept++], page, sizeof(*page));
	}
	ring->count = kept;
}

struct mended_ring ring_mend(struct found ring, uint64_t until_ns)
{
	struct mended_ring mended = {0};
	keep_until(&ring, until_ns);
	if (!ring.count)
		return mended;
	keep_current(&ring, &mended);
	mended.bad_pages += pages_keep_consistent(ring.pages, &ring.count, fits);
	struct ring_copy *all = &mended.all;
	*all = (struct ring_copy){.pages = ring.pages, .page_count = ring.count};
	ring_copy_cut(all, until_ns);
	if (!all->page_count)
		return mended;
	all->events = 0;
	all->overwritten = ring.pages->header.events_before;
	uint64_t expected = 0, absent = 0;
	for (struct page *page = all->pages; page < all->pages + all->page_count; page++) {
		struct page_span span = page_span(page);
		if (page->header.events_before != expected)
			all->complete_from_ns = page->header.base_time;
		/* A writer may leave out a page that a preempted writer is in. */
		if (page > all->pages && page->header.events_before != expected)
			absent += page->header.sequence - page[-1].header.sequence - 1;
		expected = page->header.events_before + span.events;
		all->events += span.events;
		mended.last_ns = span.last_time;
		mended.lost = LESSER(page->header.lost, INT64_MAX / UINT16_MAX);
		page->header.name[0] = '\0';
	}
	mended.bad_pages = GREATER(mended.bad_pages, absent);
	return mended;
}

bool mended_ring_split(const struct mended_ring *ring, ring_copies *runs)
{
	struct page *pages = ring->all.pages;
	for (size_t first = 0, end; first < ring->all.page_count; first = end) {
		end = first + 1;
		while (end < ring->all.page_count &&
		       page_events_after(&pages[end - 1]) == pages[end].header.events_before)
			end++;
		if (!vec_push(runs, (struct ring_copy){.pages = pages + first,
						       .page_count = end - first}))
			return false;
	}
	return true;
}
