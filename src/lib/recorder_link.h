/* The library's messages to a recorder. */
#pragma once

#include "common.h"

/* Looks for a recorder, at most once a second unless `forced`. */
void link_check(uint64_t now_ns, bool forced) PRIVATE(link_check);

struct slow_span {
	uint32_t tid;
	uint64_t start_ns, duration_ns;
};

/* Asks for a snapshot, within a rate limit. With a span, `reason` is its name. */
void link_trigger(const char *reason, const struct slow_span *span) PRIVATE(link_trigger);
