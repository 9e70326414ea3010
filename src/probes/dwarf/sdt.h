/* The SDT markers in a program's notes. */
#pragma once

#include "fetch.h"
#include "functions.h"

struct marker {
	struct probe_name group, event;
	uint64_t offset, semaphore_offset; /* the second is 0 if it has none */
	struct fetches fetches;
};

/* Those of one name are together. */
typedef VEC(struct marker) markers;

/* False when memory ran out. */
bool markers_find(const struct binary *binary, const struct functions *functions, markers *found);
void markers_clear(markers *found);
