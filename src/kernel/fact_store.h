/* Holds a recorder's facts in BPF arrays, since a filtered crash dump keeps those pages. */
#pragma once

#include "facts.h"
#include "pins.h"

/* Set `identity` and `pins`, and zero the rest. Workers see the facts as of their fork. */
struct fact_store {
	struct ring_identity identity;
	struct pins *pins; /* may be NULL */
	struct shared_array held[FACT_KIND_END];
};

/* Takes over the facts of the dead recorder whose pins are adopted. */
void fact_store_adopt(struct fact_store *store);
void fact_store_clear(struct fact_store *store);

/* Both do nothing if the fact is unchanged. If they fail, it keeps its old value. */
void fact_store_put(struct fact_store *store, enum fact_kind kind, const void *data, size_t size,
		    size_t item_bytes);
void fact_store_put_pages(struct fact_store *store, enum fact_kind kind, const struct page *pages,
			  size_t count);
/* Appends its bytes. */
void fact_store_get(const struct fact_store *store, enum fact_kind kind, struct bytes *data);
uint64_t fact_store_bytes(const struct fact_store *store);
