#include "fact_store.h"

#include "cleanup.h"
#include "clocks.h"
#include "formatted.h"

#define PIN_NAME "lb_fact_%u"

void fact_store_adopt(struct fact_store *store)
{
	for (enum fact_kind kind = FACT_SUMMARY; kind < FACT_KIND_END; kind++)
		shared_array_adopt(pins_get(store->pins, formatted(PIN_NAME, kind).text),
				   &store->held[kind]);
}

void fact_store_clear(struct fact_store *store)
{
	for (size_t kind = 0; kind < FACT_KIND_END; kind++)
		shared_array_free(&store->held[kind]);
}

static bool holds(const struct shared_array *held, const struct page *pages, size_t count)
{
	const struct page *old = held->data;
	bool is_same = old && held->bytes == count * PAGE_BYTES;
	for (size_t i = 0; is_same && i < count; i++)
		is_same = old[i].header.committed_bytes == pages[i].header.committed_bytes &&
			  memcmp(old[i].data, pages[i].data, PAGE_DATA_BYTES) == 0;
	return is_same;
}

void fact_store_put_pages(struct fact_store *store, enum fact_kind kind, const struct page *pages,
			  size_t count)
{
	struct shared_array new;
	if (!count || holds(&store->held[kind], pages, count) ||
	    (shared_array_new(formatted(PIN_NAME, kind).text, PAGE_BYTES, count, 0, &new) < 0 &&
	     shared_array_plain(count * PAGE_BYTES, &new) < 0))
		return;
	memcpy(new.data, pages, count * PAGE_BYTES);
	fact_label(new.data, count, &store->identity, kind, monotonic_ns());
	pins_put(store->pins, formatted(PIN_NAME, kind).text, new.fd);
	shared_array_free(&store->held[kind]);
	store->held[kind] = new;
}

void fact_store_put(struct fact_store *store, enum fact_kind kind, const void *data, size_t size,
		    size_t item_bytes)
{
	AUTO_VALUE(bytes_clear) struct bytes pages = {0};
	fact_paginate(kind, data, size, item_bytes, &pages);
	if (!pages.failed)
		fact_store_put_pages(store, kind, (const struct page *)pages.data,
				     pages.size / PAGE_BYTES);
}

void fact_store_get(const struct fact_store *store, enum fact_kind kind, struct bytes *data)
{
	const struct shared_array *held = &store->held[kind];
	fact_append(held->data, held->data ? held->bytes / PAGE_BYTES : 0, data);
}

uint64_t fact_store_bytes(const struct fact_store *store)
{
	uint64_t bytes = 0;
	for (size_t kind = 0; kind < FACT_KIND_END; kind++)
		bytes += store->held[kind].data ? store->held[kind].bytes : 0;
	return bytes;
}
