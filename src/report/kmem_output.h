/* Writes what `kmem` has added up. */
#pragma once

#include "kmem.h"
#include "reports.h"

enum kmem_order {
	BY_GRANTED,
	BY_ALLOCATIONS,
	BY_WASTE,
	BY_REMOTE,
	BY_PEAK,
	BY_LIVE,
	KMEM_ORDER_END
};

struct kmem_choice {
	bool with_sites, with_caches;
	enum kmem_order order;
	uint64_t rows, from_ns, to_ns;
	/* show_kmem() takes these two from the recording. */
	const char *slab_objects_before; /* NULL if not known */
	bool is_streamed;
};

/* Sorts the tables. */
void show_kmem(struct kmem_report *found, const struct reader *reader, struct kmem_choice choice,
	       const char *path, bool is_json);
