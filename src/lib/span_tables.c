#include "span_tables.h"

void spans_carry_over(struct app_control *from, struct app_control *to)
{
	for (uint32_t i = 0; i < HISTOGRAM_COUNT; i++) {
		struct app_histogram *old = ITEM(from->histograms, HISTOGRAMS_PER_PAGE, i);
		struct app_histogram *new =
			LOAD(old->span_id) ? find_histogram(to, old->span_id) : NULL;
		if (!new)
			continue;
		ADD(new->total_ns, LOAD(old->total_ns));
		raise_max(new, LOAD(old->max_ns), LOAD(old->max_tid), LOAD(old->max_end_ns));
		for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++)
			ADD(new->buckets[bucket], LOAD(old->buckets[bucket]));
	}
	for (uint32_t i = 0; i < ASYNC_COUNT; i++) {
		struct app_async_span *old = ITEM(from->async, ASYNC_SPANS_PER_PAGE, i);
		uint32_t span_id = LOAD(old->span_id);
		struct app_async_span span = {.span_id = span_id,
					      .tid = old->tid,
					      .id = old->id,
					      .start_ns = old->start_ns};
		if (span_id && span_id != ASYNC_SPAN_FILLING && SWAP_IF(old->span_id, span_id, 0))
			begin_async(to, &span);
	}
	ADD(to->main.spans_untracked, LOAD(from->main.spans_untracked));
}
