/*
 * Gathers our pages from wherever they lie, and puts them in order, each once. They wait in a file
 * with no name, so that a crash kernel can do this for more of them than it has memory for.
 */
#pragma once

#include "fail.h"
#include "withheld.h"

/* Some of a page collection's pages, in its order. */
struct found {
	struct page *pages;
	size_t count;
};

/* All zeros is a closed one. */
struct page_collection {
	struct page *batch;
	size_t batch_count;
	int fd, error;
	struct withheld withheld;
	struct found all;
	size_t mapped_bytes;
	uint64_t taken, duplicates;
	uint64_t of_newer_format;
	bool takes_only_programs; /* the caller may set it for a source that anybody could write */
};

/* The file is made in `dir`, or else in memory. */
int page_collection_open(const char *dir, struct page_collection *collection, struct error *err);
void page_collection_close(struct page_collection *collection);

void page_collection_take(struct page_collection *collection, const struct page *page);
/* Takes those of them that are ours. Their writers may be at work. */
static inline void page_collection_sift(struct page_collection *collection,
					const struct page *pages, size_t count)
{
	for (const struct page *page = pages; page < pages + count; page++)
		if (page->header.magic == PAGE_MAGIC)
			page_collection_take(collection, page);
}

/*
 * Fills in `all`: by owner, stream, ring and writer, and then oldest first. Of duplicates it keeps
 * the longest that is intact.
 */
int page_collection_sort(struct page_collection *collection, struct error *err);

/* Of such a page only the header is of use, which says where it belongs. */
bool page_is_damaged(const struct page *page);
/* Whether it came from a mirror, and not from the memory that its writer used. */
bool page_is_mirrored(const struct page *page);

static inline bool page_is_of_program(const struct page *page)
{
	return page->header.stream == STREAM_APP || page->header.stream == STREAM_APP_CONTROL ||
	       page->header.stream == STREAM_APP_DEFINITIONS;
}

/* Each splits off the next run of pages, empty at the end. An owner is a recording or a process. */
struct found found_next_owner(struct found *rest);
struct found found_next_writer(struct found *rest);
/* From one owner's pages. */
struct found found_stream(struct found owner, enum stream stream);

#define each_found(page, found)                                                                   \
	for (struct page *page = (found).pages; (page) && (page) < (found).pages + (found).count; \
	     (page)++)

/* Returns a descriptor of an empty file that vanishes with it, or a negative errno. */
int scratch_file(const char *dir);
