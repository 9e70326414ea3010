#include "usual_time.h"

#include "cleanup.h"

/* A stall that lets requests through now and then, as a collector does, spoils several windows. */
#define SPOILED_WINDOWS 5

bool usual_time_add(struct usual_time *usual, const struct histogram *total)
{
	uint64_t added[HISTOGRAM_BUCKETS], count = 0;
	for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++)
		count += added[bucket] = total->buckets[bucket] - usual->seen.buckets[bucket];
	if (!count)
		return false;
	usual->seen = *total;
	unsigned bucket = HISTOGRAM_BUCKETS - 1;
	for (uint64_t above = added[bucket]; bucket && above <= count / 100;)
		above += added[--bucket];
	uint8_t *window = &usual->windows[usual->window_count % USUAL_WINDOWS];
	if (usual->window_count++ >= USUAL_WINDOWS)
		usual->windows_by_bucket[*window]--;
	*window = (uint8_t)bucket;
	usual->windows_by_bucket[bucket]++;
	return true;
}

uint64_t usual_time_ns(const struct usual_time *usual)
{
	uint64_t count = LESSER(usual->window_count, USUAL_WINDOWS), below = 0;
	uint64_t ignored = GREATER((count + 8) / 10, LESSER(count / 2, SPOILED_WINDOWS));
	for (unsigned bucket = 0; count && bucket < HISTOGRAM_BUCKETS; bucket++) {
		below += usual->windows_by_bucket[bucket];
		if (below >= count - ignored)
			return 2ULL << bucket;
	}
	return 0;
}
