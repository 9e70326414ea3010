/* Adds up the kernel's allocations by call site and by cache. Its memory follows the live objects.
 */
#pragma once

#include "kmem_survey.h"

struct kmem_figures {
	uint64_t allocations, failures;
	uint64_t requested_bytes, granted_bytes;
	uint64_t frees, remote_frees;
	/* Found when the address was given out again: the kernel's bulk frees fire no event. */
	uint64_t unseen_frees;
	uint64_t peak_bytes;
	uint64_t live, live_bytes, live_requested_bytes;
	/* Not seen to be freed, but allocated before a gap. They are in no figure above. */
	uint64_t maybe_live, maybe_live_bytes;
	uint64_t era; /* how many gaps the live figures have been through */
};

struct kmem_row {
	const char *name; /* of the function or the cache; NULL if it is not known */
	const char *module;
	uint64_t address, offset; /* of a site */
	uint64_t object_bytes;	  /* of a cache with no name */
	struct kmem_figures figures;
};

struct kmem_table {
	VEC(struct kmem_row) rows;
	struct idmap by_key;
};

/* Slab objects, or pages. The caches of pages are their orders. */
struct kmem_allocator {
	struct kmem_figures total;
	struct kmem_table sites, caches;
	uint64_t older_frees; /* of what was not seen to be allocated */
	/* A gap ends an era. What is allocated during one is of no era. */
	uint32_t era;
	uint64_t blind_until_ns;
};

enum kmem_bound { BOUND_EXACT, BOUND_LOWER = 1, BOUND_UPPER = 2, BOUND_NEITHER = 3 };

/* All zeros is an empty one. */
struct kmem_report {
	uint64_t start_ns, end_ns;
	struct kmem_coverage coverage;
	bool is_scoped, ends_abruptly;
	uint64_t missing_events;
	/* Of the allocations and their bytes; of the frees; of the peak and what is live. */
	enum kmem_bound allocations, frees, live;
	struct kmem_allocator slab, pages;
	struct name_table names;
};

/* For the events from `from_ns` to `to_ns`. */
int kmem_analyze(struct reader *reader, uint64_t from_ns, uint64_t to_ns,
		 struct kmem_report *report, struct error *err);
void kmem_report_clear(struct kmem_report *report);
