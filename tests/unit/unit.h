/* What the unit tests share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* cmocka's would clash with the product's. */
#undef fail

#include "cleanup.h"
#include "page.h"

/* Seeded, so that a failure repeats. */
static inline uint64_t draw(uint64_t *seed, uint64_t below)
{
	*seed = *seed * 6364136223846793005ULL + 1442695040888963407ULL;
	return (*seed >> 24) % below;
}

/* Writes short records into a ring as a BPF program does. */
struct test_writer {
	struct page *pages;
	uint32_t page_count;
	uint64_t sequence, events, last_ns;
};

static inline void test_write(struct test_writer *writer, uint64_t time_ns, uint32_t tag,
			      uint64_t value)
{
	struct page *page = &writer->pages[(writer->sequence - 1) % writer->page_count];
	struct short_record record = {record_head(tag, time_ns - writer->last_ns), value};
	if (!writer->sequence || !page_append(page, &record, sizeof(record))) {
		page = &writer->pages[writer->sequence % writer->page_count];
		page_begin(page, writer->sequence + 1, time_ns, writer->events);
		__atomic_store_n(&writer->sequence, writer->sequence + 1, __ATOMIC_RELEASE);
		record.head = record_head(tag, 0);
		page_append(page, &record, sizeof(record));
	}
	writer->last_ns = time_ns;
	__atomic_store_n(&writer->events, writer->events + 1, __ATOMIC_RELEASE);
}
