#include "worker_ring.h"

#include <sys/mman.h>

struct worker_ring *worker_ring_new(enum stream stream, uint32_t page_count)
{
	struct worker_ring *ring = mmap(NULL, (page_count + 1UL) * PAGE_BYTES,
					PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (ring == MAP_FAILED)
		return NULL;
	ring->page_count = page_count;
	pages_label(ring->pages, 1,
		    &(struct ring_identity){.stream = stream, .writer = ID_UNKNOWN});
	return ring;
}

void worker_ring_free(struct worker_ring *ring)
{
	if (ring)
		munmap(ring, (ring->page_count + 1UL) * PAGE_BYTES);
}

struct ring_view worker_ring_view(const struct worker_ring *ring)
{
	return ring_head_view(&ring->head, ring->pages, ring->page_count);
}

struct ring_writer worker_ring_resume(struct worker_ring *ring)
{
	return ring_writer_resume(ring->pages, ring->page_count, &ring->head);
}

void worker_ring_append(struct ring_writer *writer, uint16_t type, const void *body, size_t size,
			uint64_t time_ns)
{
	/* Pages are labelled only as they are reached, so that unused ones take no memory. */
	struct page *next = &writer->pages[writer->head->sequence % writer->page_count];
	if (!next->header.magic)
		pages_label(next, 1,
			    &(struct ring_identity){.stream = writer->pages->header.stream,
						    .writer = ID_UNKNOWN});
	memcpy(ring_writer_add(writer, time_ns, type, size), body, size);
	ring_writer_commit(writer);
}
