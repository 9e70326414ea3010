/* A ring of pages in memory that forked workers share. It has one writer at a time. */
#pragma once

#include "cleanup.h"
#include "ring_writer.h"

struct worker_ring {
	struct ring_head head;
	uint32_t page_count;
	__attribute__((aligned(PAGE_BYTES))) struct page pages[];
};

/* NULL when memory ran out. */
struct worker_ring *worker_ring_new(enum stream stream, uint32_t page_count);
void worker_ring_free(struct worker_ring *ring);
DEFINE_AUTO(struct worker_ring *, worker_ring_free)
struct ring_view worker_ring_view(const struct worker_ring *ring);
struct ring_writer worker_ring_resume(struct worker_ring *ring);
/* The writer is one that has been resumed on such a ring. The size is a multiple of 4. */
void worker_ring_append(struct ring_writer *writer, uint16_t type, const void *body, size_t size,
			uint64_t time_ns);
