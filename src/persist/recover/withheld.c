#include "withheld.h"

#include "stack_scrub.h"

#include <sys/mman.h>

/* A crash kernel has little memory, and needs the rest. */
#define MEMORY_SHARE 4
/* In the second byte of the header's `name`, which the page collection clears but for programs'
 * pages. */
#define WITHHELD_MARK 1

static bool can_hold_stacks(const struct page *page)
{
	unsigned stream = page->header.stream;
	return stream_is(stream, STREAM_IS_PRIVATE) || stream_has_stacks(stream);
}

static bool is_withheld(const struct page *page)
{
	return can_hold_stacks(page) && page->header.name[1] == WITHHELD_MARK;
}

void withheld_take(struct withheld *withheld, struct page *page)
{
	if (!can_hold_stacks(page))
		return;
	/* A damaged page has no records, but still has its bytes. */
	memset(page->data + page->header.committed_bytes, 0,
	       PAGE_DATA_BYTES - page->header.committed_bytes);
	bool is_raw = stream_is(page->header.stream, STREAM_IS_PRIVATE);
	if (!is_raw && !page_needs_scrub(page))
		return;
	if (!withheld->pages_max)
		withheld->pages_max = (size_t)sysconf(_SC_PHYS_PAGES) *
				      (size_t)(getpagesize() / PAGE_BYTES) / MEMORY_SHARE;
	size_t index = withheld->records.count;
	uint8_t *records = index < withheld->pages_max ? malloc(PAGE_DATA_BYTES) : NULL;
	if (records && vec_push(&withheld->records, records)) {
		memcpy(records, page->data, PAGE_DATA_BYTES);
		memset(page->data, 0, PAGE_DATA_BYTES);
		memcpy(page->data, &index, sizeof(index));
		page->header.name[1] = WITHHELD_MARK;
		return;
	}
	free(records);
	withheld->pages_without_room++;
	page_scrub(page, NULL, NULL);
	if (is_raw) {
		memset(page->data, 0, PAGE_DATA_BYTES);
		page->header.committed_bytes = 0;
	}
}

static bool is_same_ring(const struct page *a, const struct page *b)
{
	return a->header.stream == b->header.stream && a->header.ring_id == b->header.ring_id;
}

static void restore_one(struct withheld *withheld, struct page *page)
{
	size_t index;
	memcpy(&index, page->data, sizeof(index));
	AUTO_FREE uint8_t *records = TAKE(withheld->records.items[index]);
	memcpy(page->data, records, PAGE_DATA_BYTES);
	page->header.name[1] = 0;
}

int withheld_restore(struct withheld *withheld, struct page *pages, size_t count, int fd)
{
	for (size_t first = 0, end; first < count; first = end) {
		bool has_any = false;
		/* Mending moves pages within their ring, so all of that becomes private. */
		for (end = first; end < count && is_same_ring(&pages[first], &pages[end]); end++)
			has_any |= is_withheld(&pages[end]);
		size_t from = first - first % (size_t)(getpagesize() / PAGE_BYTES);
		if (has_any && mmap(&pages[from], (end - from) * PAGE_BYTES, PROT_READ | PROT_WRITE,
				    MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, fd,
				    (off_t)(from * PAGE_BYTES)) == MAP_FAILED)
			return negative_errno();
	}
	/* Only now, since two rings may share one of the machine's pages, which is then mapped
	 * twice. */
	for (size_t i = 0; i < count; i++)
		if (is_withheld(&pages[i]))
			restore_one(withheld, &pages[i]);
	return 0;
}

void withheld_clear(struct withheld *withheld)
{
	vec_each(records, &withheld->records)
		free(*records);
	vec_clear(&withheld->records);
}
