/* A first reading of a recording, for what the count must know beforehand: its gaps, and which
 * cache each call site allocates from, which most kernels say only at the free. */
#pragma once

#include "kmem_event.h"
#include "name_table.h"

/* All zeros is an empty one. */
struct kmem_survey {
	uint64_t from_ns;      /* from here on, no CPU's events have been overwritten */
	VEC(struct gap) gaps;  /* after that, by their start */
	struct idmap rings[2]; /* those that hold events of slab objects, and of pages */
	uint64_t missing_events;

	struct idmap cache_by_class; /* numbers in `cache_names` */
	struct name_table cache_names;
};

int kmem_survey(struct reader *reader, struct kmem_survey *survey, struct error *err);
void kmem_survey_clear(struct kmem_survey *survey);

/* What an allocation's cache is called. NULL if that cannot be told. */
const char *kmem_cache_name(const struct kmem_survey *survey, const struct state *state,
			    const struct kmem_event *event, struct short_text *room);
/* The same for all allocations that have one class. */
uint64_t kmem_class(const struct kmem_event *event);
