/* Reads one writer's ring of pages, without waiting for the writer and without consuming. */
#pragma once

#include "page.h"
#include "vec.h"

/* A ring, and where its writer stood at one moment. Page N lives in slot (N - 1) % page_count. */
struct ring_view {
	const struct page *pages;
	uint32_t page_count;
	enum stream stream;
	uint32_t writer;
	uint64_t sequence; /* of the page being written; 0 before the first event */
	uint64_t events;   /* committed since the ring began */
};
typedef VEC(struct ring_view) ring_views;

struct ring_copy {
	struct page *pages; /* within the caller's buffer, oldest first, with no event missing */
	size_t page_count;
	uint64_t events, overwritten;
	/* If anything was overwritten, the time from which nothing was; else 0. */
	uint64_t complete_from_ns;
};

typedef VEC(struct ring_copy) ring_copies;

/* How many pages ring_copy() may fill. */
size_t ring_filled_pages(const struct ring_view *ring);
/* Copies what is left of the events that were committed when the view was taken. */
struct ring_copy ring_copy(const struct ring_view *ring, uint64_t view_ns, struct page *buffer);
/* The same figures for the live ring, without a copy. `oldest_ns` is 0 for an empty ring. */
struct ring_copy ring_measure(const struct ring_view *ring, uint64_t view_ns, uint64_t *oldest_ns);
/* Drops the events that came after a time. */
void ring_copy_cut(struct ring_copy *copy, uint64_t end_ns);

/* How far a follower has read a ring. All zeros is its start. */
struct ring_cursor {
	uint64_t sequence, events;
};

/* How many pages may hold events that the cursor has not passed. */
static inline uint64_t ring_pages_ahead(const struct ring_view *ring,
					const struct ring_cursor *cursor)
{
	return cursor->events < ring->events
		       ? ring->sequence - cursor->sequence + (cursor->sequence != 0)
		       : 0;
}

/*
 * Copies up to `most` consecutive pages with the events after the cursor, and moves it past them.
 * If the writer has overtaken it, they begin with the oldest page that is left.
 */
size_t ring_follow(const struct ring_view *ring, struct ring_cursor *cursor, struct page *buffer,
		   size_t most);
