/* How a writer in user space and its readers share a page. Inline, since liblookback uses it too.
 */
#pragma once

#include "page_layout.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

static inline void page_void(struct page *page)
{
	__atomic_store_n(&page->header.sequence, 0, __ATOMIC_RELAXED);
	/* Pairs with the fence in page_copy(): who sees a later store sees this one. */
	__atomic_thread_fence(__ATOMIC_RELEASE);
}

/* Voids the page, then starts it afresh under a new sequence number. */
static inline void page_begin(struct page *page, uint64_t sequence, uint64_t base_time,
			      uint64_t events_before)
{
	page_void(page);
	page->header.base_time = base_time;
	page->header.events_before = events_before;
	__atomic_store_n(&page->header.committed_bytes, 0, __ATOMIC_RELAXED);
	/* Pairs with the first load of the sequence in page_copy(). */
	__atomic_store_n(&page->header.sequence, sequence, __ATOMIC_RELEASE);
}

static inline void page_commit(struct page *page, uint32_t used_bytes)
{
	/* Pairs with the load of the length in page_copy(). */
	__atomic_store_n(&page->header.committed_bytes, used_bytes, __ATOMIC_RELEASE);
}

/* Publishes one whole record. False when it does not fit. */
static inline bool page_append(struct page *page, const void *record, size_t size)
{
	uint32_t used = page->header.committed_bytes;
	if (size > PAGE_DATA_BYTES - used)
		return false;
	memcpy(page->data + used, record, size);
	page_commit(page, used + (uint32_t)size);
	return true;
}

/*
 * Copies the committed part of a page whose writer may be active, and zeroes the rest. False if
 * the page did not hold `sequence` throughout.
 */
static inline bool page_copy(const struct page *live, uint64_t sequence, struct page *copy)
{
	/* These two pair with the releases in page_begin() and page_commit(), or ring.bpf.h's. */
	if (!sequence || __atomic_load_n(&live->header.sequence, __ATOMIC_ACQUIRE) != sequence)
		return false;
	uint32_t used = __atomic_load_n(&live->header.committed_bytes, __ATOMIC_ACQUIRE);
	if (used > PAGE_DATA_BYTES)
		return false;
	memcpy(copy, live, sizeof(live->header) + used);
	/* Pairs with the fence in page_void(). */
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	if (__atomic_load_n(&live->header.sequence, __ATOMIC_RELAXED) != sequence)
		return false;
	copy->header.committed_bytes = used;
	memset(copy->data + used, 0, PAGE_DATA_BYTES - used);
	return true;
}

/* From the kernel's text. Leaves `id` as it is if there is none. */
static inline void boot_id_parse(const char *text, uint8_t id[16])
{
	static const char digits[] = "0123456789abcdef";
	uint8_t high = 0;
	for (size_t count = 0; *text && count < 32; text++) {
		const char *digit = strchr(digits, *text);
		if (digit && count++ % 2)
			id[count / 2 - 1] = (uint8_t)(high << 4 | (digit - digits));
		else if (digit)
			high = (uint8_t)(digit - digits);
	}
}
