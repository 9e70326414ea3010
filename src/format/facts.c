#include "facts.h"

#include "cleanup.h"
#include "state_record.h"

/* A page holds only whole items, so that losing it spoils no item of another page. */
static size_t fitting_bytes(enum fact_kind kind, const uint8_t *data, size_t size,
			    size_t item_bytes)
{
	if (kind == FACT_RECORDS)
		return state_records_fitting(data, size);
	size = LESSER(size, PAGE_DATA_BYTES / item_bytes * item_bytes);
	const uint8_t *last = kind == FACT_SUMMARY ? memrchr(data, '\0', size) : NULL;
	return last ? (size_t)(last + 1 - data) : size;
}

void fact_paginate(enum fact_kind kind, const void *data, size_t size, size_t item_bytes,
		   struct bytes *pages)
{
	const uint8_t *at = data;
	do {
		struct page *page = bytes_extend(pages, sizeof(*page));
		size_t bytes = size ? fitting_bytes(kind, at, size, item_bytes) : 0;
		if (!page || !bytes)
			return;
		page_append(page, at, bytes);
		at += bytes;
		size -= bytes;
	} while (size);
}

void fact_label(struct page *pages, size_t count, const struct ring_identity *identity,
		enum fact_kind kind, uint64_t version)
{
	struct ring_identity own = *identity;
	own.stream = STREAM_FACTS;
	own.writer = kind;
	for (size_t i = 0; i < count; i++) {
		uint32_t bytes = pages[i].header.committed_bytes;
		pages_label(&pages[i], 1, &own);
		pages[i].header.chain = (uint32_t)count;
		pages[i].header.base_time = version;
		pages[i].header.committed_bytes = bytes;
		/* Last, so that a dump never has half of it. */
		__atomic_store_n(&pages[i].header.sequence, i + 1, __ATOMIC_RELEASE);
	}
}

void fact_append(const struct page *pages, size_t count, struct bytes *data)
{
	for (size_t i = 0; i < count; i++)
		bytes_append(data, pages[i].data,
			     LESSER(pages[i].header.committed_bytes, PAGE_DATA_BYTES));
}
