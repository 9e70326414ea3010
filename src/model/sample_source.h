/* What can drive CPU samples, under perf's names. The numbers are part of the format. */
#pragma once

#include "output.h"

enum sample_source {
	SOURCE_CPU_CLOCK,
	SOURCE_CYCLES,
	SOURCE_INSTRUCTIONS,
	SOURCE_CACHE_REFERENCES,
	SOURCE_CACHE_MISSES,
	SOURCE_BRANCHES,
	SOURCE_BRANCH_MISSES,
	SOURCE_PAGE_FAULTS,
	SOURCE_MINOR_FAULTS,
	SOURCE_MAJOR_FAULTS,
	SOURCE_END,
};

extern const struct label sample_source_names[SOURCE_END];

/* A source as perf_event_attr names it. */
struct perf_counter {
	uint32_t type;
	uint64_t config;
};

extern const struct perf_counter sample_source_counters[SOURCE_END];

/* Whether its samples show where the time went. */
static inline bool source_follows_time(unsigned source)
{
	return source == SOURCE_CPU_CLOCK || source == SOURCE_CYCLES;
}
