/* A program's ring, from the pages of one process that were found in a dump or a core file. */
#pragma once

#include "page_collection.h"
#include "program_rings.h"

struct found_program {
	struct found pages;
	/* As the ring itself gives them, or 0 if that page was not found. */
	uint64_t file_id, next_file_id;
	uint64_t damaged_pages;
};

/* False unless it has both events and their definitions. */
bool found_program_describe(struct found pages, struct found_program *ret);
/* It borrows the program. */
struct found_ring found_program_ring(const struct found_program *program);
