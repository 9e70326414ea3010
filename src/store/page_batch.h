/* What the drainer hands to the streamer: pages of one ring, compressed for a segment. */
#pragma once

#include "chunk_pack.h"

#define BATCH_PAGES 32
#define BATCH_MAX_BYTES (sizeof(struct page_batch) + (BATCH_PAGES + 1) * PAGE_BYTES)

/* Followed by the chunk's bytes. */
struct page_batch {
	/* With the type 0 it only says that all events up to `last_ns` have been handed over. */
	struct chunk_header chunk;
	struct page_header first; /* of its first page, but with the loss count of its last */
	bool has_code, has_user_stacks;
};

/* The chunk is then in the packer. Returns a negative errno on failure. */
static inline int page_batch_pack(struct page_batch *batch, struct chunk_packer *packer,
				  const struct page *pages, size_t count)
{
	int r = chunk_pack_pages(packer, pages, count);
	*batch = (struct page_batch){.chunk = packer->header, .first = pages->header};
	batch->first.lost = pages[count - 1].header.lost;
	return r;
}
