/*
 * The tables of spans in a ring's control area. When one is full, a span is still recorded, but not
 * tracked. Most of this is inline, because it runs for every span.
 */
#pragma once

#include "common.h"

#define STACK_COUNT (SPAN_STACK_PAGES * SPAN_STACKS_PER_PAGE)
#define ASYNC_COUNT (ASYNC_SPAN_PAGES * ASYNC_SPANS_PER_PAGE)
#define HISTOGRAM_COUNT (HISTOGRAM_PAGES * HISTOGRAMS_PER_PAGE)
#define PROBES_MAX 16

#define ITEM(pages, per_page, index) (&(pages)[(index) / (per_page)].items[(index) % (per_page)])

static inline struct app_histogram *find_histogram(struct app_control *control, uint32_t span_id)
{
	for (uint32_t probe = 0; probe < HISTOGRAM_COUNT; probe++) {
		struct app_histogram *histogram = ITEM(control->histograms, HISTOGRAMS_PER_PAGE,
						       (span_id + probe) % HISTOGRAM_COUNT);
		if (!LOAD(histogram->span_id))
			SWAP_IF(histogram->span_id, 0, span_id);
		if (LOAD(histogram->span_id) == span_id)
			return histogram;
	}
	return NULL;
}

/* If two threads raise it at the same instant, one's tid may end up with the other's time. */
static inline void raise_max(struct app_histogram *histogram, uint64_t ns, uint32_t tid,
			     uint64_t end_ns)
{
	for (uint64_t max; (max = LOAD(histogram->max_ns)) < ns;) {
		if (SWAP_IF(histogram->max_ns, max, ns)) {
			STORE(histogram->max_tid, tid);
			STORE(histogram->max_end_ns, end_ns);
		}
	}
}

static inline struct app_async_span *async_slot(struct app_control *control, uint32_t span_id,
						uint64_t id, uint32_t probe)
{
	uint64_t hash = (id + span_id) * 0x9e3779b97f4a7c15ULL >> 32;
	return ITEM(control->async, ASYNC_SPANS_PER_PAGE, (hash + probe) % ASYNC_COUNT);
}

static inline void begin_async(struct app_control *control, const struct app_async_span *span)
{
	for (uint32_t probe = 0; probe < PROBES_MAX; probe++) {
		struct app_async_span *slot = async_slot(control, span->span_id, span->id, probe);
		if (!LOAD(slot->span_id) && SWAP_IF(slot->span_id, 0, ASYNC_SPAN_FILLING)) {
			slot->tid = span->tid;
			slot->id = span->id;
			slot->start_ns = span->start_ns;
			/* Pairs with the loads in end_async() and spans_carry_over(). */
			STORE(slot->span_id, span->span_id);
			return;
		}
	}
	ADD(control->main.spans_untracked, 1);
}

/* Moves the histograms and asynchronous spans. Each thread moves its open spans at its next one. */
void spans_carry_over(struct app_control *from, struct app_control *to) PRIVATE(spans_carry_over);
