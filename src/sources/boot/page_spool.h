/* One CPU's ring, which is emptied into a file before it can wrap. */
#pragma once

#include "snapshot_writer.h"
#include "trace_pipe.h"

#define SPOOL_PAGES 24

struct page_spool {
	struct page pages[SPOOL_PAGES];
	struct pipe_totals totals;
	struct ring_writer writer;
};

/* NULL when memory ran out. The caller frees it. */
static inline struct page_spool *page_spool_new(const struct ring_identity *identity)
{
	struct page_spool *spool = calloc(1, sizeof(*spool));
	if (spool) {
		pages_label(spool->pages, SPOOL_PAGES, identity);
		spool->writer = ring_writer_resume(spool->pages, SPOOL_PAGES, &spool->totals.head);
	}
	return spool;
}

/* Call after each page or two. Writes what has been committed, once there is enough or if `all`. */
static inline int page_spool_write(struct page_spool *spool, struct snapshot_writer *file, bool all)
{
	static struct page copies[SPOOL_PAGES * 2 / 3];
	struct ring_view ring = ring_head_view(&spool->totals.head, spool->pages, SPOOL_PAGES);
	int r = 0;
	for (size_t count = 1; r == 0 && count &&
			       ring_pages_ahead(&ring, &spool->totals.streamed) >
				       (all ? 0 : ARRAY_SIZE(copies) + 1);) {
		count = ring_follow(&ring, &spool->totals.streamed, copies, ARRAY_SIZE(copies));
		r = snapshot_write_pages(file, copies, count);
	}
	return r;
}
