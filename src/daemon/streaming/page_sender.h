/* Sends rings' new pages to the streamer, and never waits for it. */
#pragma once

#include "page_batch.h"
#include "ring.h"

/* Set `queue_fd`, and leave the rest zero. */
struct page_sender {
	int queue_fd;
	uint64_t unmarked_bytes; /* sent since the last mark */
	/* The queue had no room for `batch`. Meanwhile the rings may overtake their cursors. */
	bool is_stuck;
	struct page_batch batch;
	struct chunk_packer packer;
	struct page pages[BATCH_PAGES];
};

struct send_options {
	bool has_code, has_user_stacks;
	bool flushes; /* else it sends only batches that are worth their cost */
};

/* Each returns false while the queue is full. */
bool page_sender_retry(struct page_sender *sender);
bool page_sender_send(struct page_sender *sender, const struct ring_view *ring,
		      struct ring_cursor *cursor, struct send_options options);
/* Says that all events up to a time have been sent. */
bool page_sender_mark(struct page_sender *sender, uint64_t time_ns);

/* How many pages a ring's writer may add between two calls of page_sender_send(). */
static inline uint32_t page_batch_limit(uint32_t ring_pages)
{
	uint32_t quarter = ring_pages / 4;
	return quarter > BATCH_PAGES ? BATCH_PAGES : quarter + !quarter;
}
