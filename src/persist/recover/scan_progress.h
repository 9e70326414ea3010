/* Where the pages that a scan finds go, and how far it has got. */
#pragma once

#include "page_collection.h"

enum image_kind { IMAGE_RAW, IMAGE_CORE, IMAGE_DUMP, IMAGE_FILTERED_DUMP };

/* Fill in the first part. */
struct scan {
	struct page_collection *collection;
	const char *scratch_dir;
	/* May be NULL. The total is 0 if it is not known. */
	void (*on_progress)(void *context, uint64_t done_bytes, uint64_t total_bytes);
	void *context;

	enum image_kind kind;
	uint64_t done_bytes, total_bytes;
	uint64_t unreadable_bytes; /* that the source lists, and does not yield */
	const char *hint;	   /* why such a file may have none of our pages */
};

static inline void scan_advance(struct scan *scan, uint64_t bytes)
{
	scan->done_bytes += bytes;
	if (scan->on_progress)
		scan->on_progress(scan->context, scan->done_bytes, scan->total_bytes);
}
