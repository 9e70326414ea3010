/* Items as perf has tracepoints: raw records, and the "tracing data" that describes them. */
#pragma once

#include "item.h"

/* All zeros is an empty one. */
struct perf_tracing {
	struct bytes systems; /* as the tracing data has them, one for each event */
	uint32_t count;
};

/* `id` is from 1, and below 65,536. */
void perf_tracing_define(struct perf_tracing *tracing, const struct item *item, uint32_t id);
/* Appends a record, padded so that it and its size of 4 bytes are a multiple of 8. */
void perf_tracing_encode(const struct item *item, uint32_t id, struct bytes *to);
void perf_tracing_finish(const struct perf_tracing *tracing, struct bytes *to);
