/* Raw stacks, in memory that forked workers share. It has one writer at a time. */
#pragma once

#include "cleanup.h"
#include "ring_writer.h"

struct wait_ring {
	struct ring_head head;
	uint32_t page_count;
	__attribute__((aligned(PAGE_BYTES))) struct page pages[];
};

/* NULL when memory ran out. */
struct wait_ring *wait_ring_new(uint32_t page_count);
void wait_ring_free(struct wait_ring *ring);
DEFINE_AUTO(struct wait_ring *, wait_ring_free)
struct ring_view wait_ring_view(const struct wait_ring *ring);
/* The writer is one that has been resumed on such a ring. */
void wait_ring_append(struct ring_writer *writer, uint16_t type, const void *body, size_t size,
		      uint64_t time_ns);
