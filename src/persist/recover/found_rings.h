/* Puts one writer's found pages back together, so that a bad one costs only itself. */
#pragma once

#include "page_collection.h"
#include "ring.h"

struct mended_ring {
	struct ring_copy all; /* its figures; the pages may have holes between them */
	uint64_t last_ns, lost;
	uint64_t bad_pages; /* damaged, or missing between others */
	uint32_t capacity_pages;
};

/* Drops the events after `until_ns`. It moves the pages that it keeps to the start of `ring`. */
struct mended_ring ring_mend(struct found ring, uint64_t until_ns);
/* Appends each run of pages that has no hole. False when memory ran out. */
bool mended_ring_split(const struct mended_ring *ring, ring_copies *runs);
