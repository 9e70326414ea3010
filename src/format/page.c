#include "page.h"

void pages_label(struct page *pages, size_t count, const struct ring_identity *identity)
{
	struct page_header header = {
		.magic = PAGE_MAGIC,
		.version = FORMAT_VERSION,
		.stream = (uint8_t)identity->stream,
		.clock = PAGE_CLOCK_MONOTONIC,
		.writer = identity->writer,
		.ring_id = identity->ring_id,
	};
	memcpy(header.boot_id, identity->boot_id, sizeof(header.boot_id));
	for (size_t i = 0; i < count; i++)
		pages[i].header = header;
}

void page_void(struct page *page)
{
	__atomic_store_n(&page->header.sequence, 0, __ATOMIC_RELAXED);
	/* Pairs with the fence in page_copy(): who sees a later store sees this one. */
	__atomic_thread_fence(__ATOMIC_RELEASE);
}

void page_begin(struct page *page, uint64_t sequence, uint64_t base_time, uint64_t events_before)
{
	page_void(page);
	page->header.base_time = base_time;
	page->header.events_before = events_before;
	__atomic_store_n(&page->header.committed_bytes, 0, __ATOMIC_RELAXED);
	/* Pairs with the first load of the sequence in page_copy(). */
	__atomic_store_n(&page->header.sequence, sequence, __ATOMIC_RELEASE);
}

bool page_append(struct page *page, const void *record, size_t size)
{
	uint32_t used = page->header.committed_bytes;
	if (size > PAGE_DATA_BYTES - used)
		return false;
	memcpy(page->data + used, record, size);
	/* Pairs with the load of the length in page_copy(). */
	__atomic_store_n(&page->header.committed_bytes, used + (uint32_t)size, __ATOMIC_RELEASE);
	return true;
}

bool page_copy(const struct page *live, uint64_t sequence, struct page *copy)
{
	/* These two pair with the releases in page_begin() and page_append(), or ring.bpf.h's. */
	if (!sequence || __atomic_load_n(&live->header.sequence, __ATOMIC_ACQUIRE) != sequence)
		return false;
	uint32_t used = __atomic_load_n(&live->header.committed_bytes, __ATOMIC_ACQUIRE);
	if (used > PAGE_DATA_BYTES)
		return false;
	memcpy(copy, live, sizeof(live->header) + used);
	/* Pairs with the fence in page_void(). */
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	if (__atomic_load_n(&live->header.sequence, __ATOMIC_RELAXED) != sequence)
		return false;
	copy->header.committed_bytes = used;
	memset(copy->data + used, 0, PAGE_DATA_BYTES - used);
	return true;
}

bool page_is_valid(const struct page *page)
{
	const struct page_header *header = &page->header;
	return header->magic == PAGE_MAGIC && header->version == FORMAT_VERSION &&
	       header->clock == PAGE_CLOCK_MONOTONIC && header->sequence &&
	       header->committed_bytes <= PAGE_DATA_BYTES;
}

const char *stream_name(unsigned stream)
{
	static const char *const names[STREAM_END] = {
		[STREAM_STATE] = "state",
		[STREAM_SCHED] = "sched",
		[STREAM_SAMPLES] = "samples",
	};
	return stream < STREAM_END ? names[stream] : NULL;
}

struct page_span page_span(const struct page *page)
{
	struct page_span span = {page->header.base_time, page->header.base_time, 0};
	struct record_walk walk = page_records(page);
	for (struct record record; record_next(&walk, &record) > 0;) {
		if (!span.events++)
			span.first_time = record.time;
		span.last_time = record.time;
	}
	return span;
}
