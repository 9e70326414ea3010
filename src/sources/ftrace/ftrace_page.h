/*
 * Walks a page of trace_pipe_raw, on a 64-bit little-endian kernel. libtraceevent's kbuffer does
 * the same through several calls for each entry, which were a quarter of the cost of streaming.
 */
#pragma once

#include "cursor.h"
#include "trace_event.h"

#define FTRACE_MISSED (1U << 31)
#define FTRACE_MISSED_IS_STORED (1U << 30)
#define FTRACE_LENGTH_MASK ((1U << 27) - 1)

/* An entry's first word has its type in the low bits, and above them the time since the last. */
#define FTRACE_TYPE_BITS 5
#define FTRACE_DELTA_BITS 27
/* An absolute time lacks its highest bits. */
#define FTRACE_STAMP_MASK ((1ULL << 59) - 1)

/* Any other type is a length, in words. These have a second word, with a length or more time. */
enum ftrace_type { FTRACE_LONG = 0, FTRACE_PADDING = 29, FTRACE_LEAP, FTRACE_STAMP };

struct ftrace_page {
	struct cursor entries;
	uint64_t time_ns; /* of the latest entry */
	int64_t missed;	  /* entries before the page; -1 if it had no room to say how many */
};

static inline bool ftrace_page_open(const void *data, size_t size, struct ftrace_page *ret)
{
	struct cursor page = cursor_over(data, size);
	struct {
		uint64_t time_ns, commit;
	} head;
	if (!cursor_copy(&page, &head, sizeof(head)))
		return false;
	size_t bytes = head.commit & FTRACE_LENGTH_MASK;
	*ret = (struct ftrace_page){.entries = cursor_over(cursor_take(&page, bytes), bytes),
				    .time_ns = head.time_ns};
	if ((head.commit & FTRACE_MISSED) &&
	    !((head.commit & FTRACE_MISSED_IS_STORED) &&
	      cursor_copy(&page, &ret->missed, sizeof(ret->missed))))
		ret->missed = -1;
	return ret->entries.data;
}

static inline bool ftrace_page_next(struct ftrace_page *page, struct trace_body *ret)
{
	for (uint32_t first, second = 0; cursor_copy(&page->entries, &first, sizeof(first));) {
		uint32_t type = first & ((1U << FTRACE_TYPE_BITS) - 1);
		uint64_t delta_ns = first >> FTRACE_TYPE_BITS;
		size_t bytes = type * sizeof(first);
		if (type == FTRACE_LONG || type >= FTRACE_PADDING) {
			if (!cursor_copy(&page->entries, &second, sizeof(second)))
				return false;
			if (type >= FTRACE_LEAP) {
				if (type == FTRACE_STAMP)
					page->time_ns &= ~FTRACE_STAMP_MASK;
				page->time_ns += (uint64_t)second << FTRACE_DELTA_BITS | delta_ns;
				continue;
			}
			/* Padding with no time fills the page. A length counts its own word. */
			if (second < sizeof(second) || (type == FTRACE_PADDING && !delta_ns))
				return false;
			bytes = ((size_t)second - sizeof(second) + 3) / 4 * 4;
		}
		page->time_ns += delta_ns;
		*ret = (struct trace_body){cursor_take(&page->entries, bytes), bytes};
		if (!ret->data || type != FTRACE_PADDING)
			return ret->data;
	}
	return false;
}
