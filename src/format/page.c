#include "page.h"

#include "snapshot_layout.h"

void pages_label(struct page *pages, size_t count, const struct ring_identity *identity)
{
	struct page_header header = {
		.magic = PAGE_MAGIC,
		.version = page_version_of(identity->stream),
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
	return header->magic == PAGE_MAGIC && page_version_is_known(header) &&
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

bool page_append_record(struct page *page, const struct record *record, uint64_t delta_ns)
{
	uint32_t head = record_head(record->tag, delta_ns);
	if (record->tag != TAG_SIZED)
		return page_append(page, &(struct short_record){head, record->value},
				   sizeof(struct short_record));
	struct sized_record sized = {head, (uint16_t)record->type,
				     (uint16_t)(sizeof(sized) + record->body.size)};
	return sized.bytes <= PAGE_DATA_BYTES - page->header.committed_bytes &&
	       page_append(page, &sized, sizeof(sized)) &&
	       page_append(page, record->body.data, record->body.size);
}

/*
 * Writes the rest of a walk to an empty page. Where a repeat's earlier record is gone, the first
 * such repeat takes its place, in the room that it has left.
 */
static void rewrite_rest(struct record_walk walk, struct page *page)
{
	uint16_t moved_to[1 << REPEAT_PLACE_BITS] = {0}; /* the new offset, plus 1 */
	uint64_t last_ns = walk.time;
	for (struct record record; record_next(&walk, &record) > 0; last_ns = record.time) {
		uint16_t *earlier = &moved_to[walk.value_offset / sizeof(uint32_t)];
		uint64_t delta_ns = record.time - last_ns;
		bool is_repeat =
			record.tag != TAG_SIZED &&
			walk.value_offset + sizeof(struct short_record) < walk.cursor.offset;
		if (delta_ns > RECORD_DELTA_MAX) {
			struct record leap = {.tag = TAG_TIME, .value = record.time};
			page_append_record(page, &leap, 0);
			delta_ns = 0;
		}
		if (is_repeat && *earlier && delta_ns <= REPEAT_DELTA_MAX) {
			uint32_t repeat = repeat_record(*earlier - 1U, delta_ns);
			if (!page_append(page, &repeat, sizeof(repeat)))
				return;
			continue;
		}
		if (record.tag != TAG_SIZED)
			*earlier = (uint16_t)(page->header.committed_bytes + 1);
		if (!page_append_record(page, &record, delta_ns))
			return;
	}
}

void page_drop_before(struct page *page, uint64_t events)
{
	if (page->header.events_before >= events)
		return;
	struct page whole = *page;
	struct page_header *header = &page->header;
	struct record_walk walk = page_records(&whole);
	for (struct record record;
	     header->events_before < events && record_next(&walk, &record) > 0;)
		header->events_before++;
	header->base_time = walk.time;
	header->committed_bytes = 0;
	memset(page->data, 0, sizeof(page->data));
	rewrite_rest(walk, page);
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
