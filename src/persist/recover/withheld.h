/*
 * Keeps words of programs' memory out of a page collection's file. The records of a page that may
 * hold some wait in memory, while its header is sorted with the other pages.
 */
#pragma once

#include "page.h"
#include "vec.h"

/* All zeros is an empty one. */
struct withheld {
	VEC(uint8_t *) records;
	size_t pages_max;
	uint64_t pages_without_room; /* their stacks have been erased instead */
};

/* Makes a copied page fit to be written to a file. */
void withheld_take(struct withheld *withheld, struct page *page);
/*
 * Gives sorted pages their records back. `pages` is a shared mapping of the file `fd`, and becomes
 * a private one where this writes. Returns a negative errno on failure.
 */
int withheld_restore(struct withheld *withheld, struct page *pages, size_t count, int fd);
void withheld_clear(struct withheld *withheld);
