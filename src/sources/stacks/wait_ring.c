#include "wait_ring.h"

#include <sys/mman.h>

static const struct ring_identity identity = {.stream = STREAM_RAW_STACKS, .writer = ID_UNKNOWN};

struct wait_ring *wait_ring_new(uint32_t page_count)
{
	struct wait_ring *ring = mmap(NULL, (page_count + 1UL) * PAGE_BYTES, PROT_READ | PROT_WRITE,
				      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (ring == MAP_FAILED)
		return NULL;
	ring->page_count = page_count;
	pages_label(ring->pages, 1, &identity);
	return ring;
}

void wait_ring_free(struct wait_ring *ring)
{
	if (ring)
		munmap(ring, (ring->page_count + 1UL) * PAGE_BYTES);
}

struct ring_view wait_ring_view(const struct wait_ring *ring)
{
	return ring_head_view(&ring->head, ring->pages, ring->page_count);
}

void wait_ring_append(struct ring_writer *writer, uint16_t type, const void *body, size_t size,
		      uint64_t time_ns)
{
	/* Pages are labelled only as they are reached, so that unused ones take no memory. */
	struct page *next = &writer->pages[writer->head->sequence % writer->page_count];
	if (!next->header.magic)
		pages_label(next, 1, &identity);
	memcpy(ring_writer_add(writer, time_ns, type, size), body, size);
	ring_writer_commit(writer);
}
