#include "overlaps.h"

#include "page.h"

static bool has_one_ring_for_each_cpu(const struct summary *file, unsigned stream)
{
	return !file->recovered && !summary_is_boot(file) &&
	       (stream == STREAM_SCHED || stream == STREAM_SAMPLES || stream == STREAM_LATENCY);
}

static uint64_t key_of_page(const struct page_header *page)
{
	uint64_t writer = page->stream == STREAM_APP ? page->chain : page->writer;
	return hash_words((uint64_t[]){page->stream, writer, page->ring_id}, 3) | 1;
}

uint64_t overlap_key(const struct summary *file, const struct chunk_header *chunk,
		     const struct bytes *raw)
{
	if (has_one_ring_for_each_cpu(file, chunk->stream))
		return hash_words((uint64_t[]){chunk->stream, chunk->writer}, 2) | 1;
	return raw && raw->size >= PAGE_BYTES ? key_of_page((const struct page_header *)raw->data)
					      : 0;
}

uint64_t overlaps_known_until(const struct overlaps *overlaps, uint64_t key,
			      const struct chunk_header *chunk)
{
	const struct chunk_header *other =
		vec_at(&overlaps->furthest, idmap_get(&overlaps->by_writer, key));
	if (!other)
		return 0;
	/* Several events can have one time, so an equal end alone proves nothing. */
	bool is_same = other->first_ns == chunk->first_ns && other->last_ns == chunk->last_ns &&
		       other->events == chunk->events;
	return is_same || other->last_ns > chunk->last_ns ? UINT64_MAX : other->last_ns;
}

static bool has_no_hole(const struct chunk_header *chunk, const struct bytes *raw)
{
	const struct page *pages = (const struct page *)raw->data;
	size_t count = raw->size / PAGE_BYTES;
	for (size_t i = 0; i < count; i++)
		if (!page_is_valid(&pages[i]) ||
		    key_of_page(&pages[i].header) != key_of_page(&pages->header))
			return false;
	return count &&
	       page_events_after(&pages[count - 1]) - pages->header.events_before == chunk->events;
}

void overlaps_note(struct overlaps *overlaps, uint64_t key, const struct chunk_header *chunk,
		   const struct bytes *raw)
{
	if (!key || !has_no_hole(chunk, raw))
		return;
	/* A lack of memory costs only time. */
	uint32_t index = idmap_intern(&overlaps->by_writer, key, &overlaps->furthest, *chunk);
	struct chunk_header *furthest = vec_at(&overlaps->furthest, index);
	if (furthest && chunk->last_ns >= furthest->last_ns)
		*furthest = *chunk;
}

void overlaps_clear(struct overlaps *overlaps)
{
	vec_clear(&overlaps->furthest);
	idmap_clear(&overlaps->by_writer);
}
