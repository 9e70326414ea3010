/* The kernel's allocation events, read as what they do. */
#pragma once

#include "reader.h"

enum kmem_action {
	KMEM_NONE,
	KMEM_KMALLOC,
	KMEM_CACHE_ALLOC,
	KMEM_FREE,
	KMEM_PAGE_ALLOC,
	KMEM_PAGE_FREE
};

struct kmem_event {
	enum kmem_action action;
	bool has_failed;
	uint64_t id; /* the object's address, or the first page's number */
	uint64_t site;
	uint64_t requested_bytes, granted_bytes;
	unsigned order;	   /* a page's event is of 2^order pages */
	const char *cache; /* NULL if the event does not say */
};

struct kmem_layout {
	bool is_known;
	enum kmem_action action;
	struct trace_field fields[5];
};

/* Remembers where each kind of event keeps its fields. Set the first member, and zero the rest. */
struct kmem_decoder {
	uint64_t page_bytes;
	VEC(struct kmem_layout) by_name;
	struct trace_text cache;
};

/* The action is KMEM_NONE for any other event. False when memory ran out. */
bool kmem_decode(struct kmem_decoder *decoder, const struct event *event, struct kmem_event *ret);
void kmem_decoder_clear(struct kmem_decoder *decoder);

/* What a recording's definitions say that it can show. */
struct kmem_coverage {
	bool has_slab, has_pages;
	bool lacks_allocations, lacks_frees; /* some, for a filter or an event that was left out */
};
struct kmem_coverage kmem_coverage(const struct state *state);
