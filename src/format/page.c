#include "page.h"

#include "snapshot_layout.h"

void pages_label(struct page *pages, size_t count, const struct ring_identity *identity)
{
	struct page_header header = {
		.magic = PAGE_MAGIC,
		.version = FORMAT_VERSION,
		.stream = (uint8_t)identity->stream,
		.clock = PAGE_CLOCK_MONOTONIC,
		.writer = identity->writer,
		.ring_id = identity->ring_id,
		.chain = identity->stream == STREAM_STATE ? 0 : (uint32_t)count,
	};
	memcpy(header.boot_id, identity->boot_id, sizeof(header.boot_id));
	for (size_t i = 0; i < count; i++)
		pages[i].header = header;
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
#define STREAM(constant, number, name, traits) [constant] = (name),
#include "stream_rows.h"
	};
	return stream < STREAM_END ? names[stream] : NULL;
}

struct page_span page_span(const struct page *page)
{
	struct page_span span = {.first_time = page->header.base_time,
				 .last_time = page->header.base_time};
	struct record_walk walk = page_records(page);
	for (struct record record; record_next(&walk, &record) > 0;) {
		if (!span.events++)
			span.first_time = record.time;
		span.last_time = record.time;
	}
	return span;
}

void page_drop_before(struct page *page, uint64_t events)
{
	struct page_header *header = &page->header;
	struct record_walk walk = page_records(page);
	for (struct record record;
	     header->events_before < events && record_next(&walk, &record) > 0;)
		header->events_before++;
	header->base_time = walk.time;
	header->committed_bytes -= (uint32_t)walk.cursor.offset;
	memmove(page->data, page->data + walk.cursor.offset, header->committed_bytes);
	memset(page->data + header->committed_bytes, 0, walk.cursor.offset);
}

#define SEAL_TAG "\0crc"

static uint32_t seal_of(struct page *page)
{
	memset(page->header.name, 0, sizeof(page->header.name));
	return checksum(page, sizeof(*page));
}

void page_seal(struct page *page)
{
	uint32_t seal = seal_of(page);
	memcpy(mempcpy(page->header.name, SEAL_TAG, sizeof(seal)), &seal, sizeof(seal));
}

bool page_is_sealed(const struct page *page)
{
	return memcmp(page->header.name, SEAL_TAG, sizeof(uint32_t)) == 0;
}

bool page_check_seal(struct page *page)
{
	uint32_t seal;
	if (!page_is_sealed(page))
		return true;
	memcpy(&seal, page->header.name + sizeof(seal), sizeof(seal));
	return seal == seal_of(page);
}

size_t pages_keep_consistent(struct page *pages, size_t *count,
			     bool (*fits)(const struct page *earlier, const struct page *later))
{
	size_t kept = 0, all = *count;
	for (size_t i = 0; i < all; i++) {
		if (kept && !fits(&pages[kept - 1], &pages[i])) {
			if ((kept > 1 && !fits(&pages[kept - 2], &pages[i])) ||
			    (i + 1 < all && !fits(&pages[i], &pages[i + 1])))
				continue;
			kept--;
		}
		memmove(&pages[kept++], &pages[i], sizeof(*pages));
	}
	*count = kept;
	return all - kept;
}
