/* The host's CLOCK_MONOTONIC, at the cost of reading the cycle counter. */
#pragma once

#include "common.h"

struct clock {
	uint64_t anchor_ticks, anchor_ns;
	uint32_t window_ticks; /* for how long the anchor holds; 0 if ticks cannot be used */
	uint32_t ns_per_tick;  /* times 2^RATE_SHIFT */
};
/* This allows for a counter as slow as 4 MHz. */
#define RATE_SHIFT 24

/* False when the anchor has run out. */
static inline bool clock_read_quickly(const struct clock *clock, uint64_t *ret_ns)
{
	if (!clock->window_ticks)
		return false;
	uint64_t elapsed = read_ticks() - clock->anchor_ticks;
	*ret_ns = clock->anchor_ns + (elapsed * clock->ns_per_tick >> RATE_SHIFT);
	return elapsed < clock->window_ticks;
}

uint64_t clock_read(void) PRIVATE(clock_read);
/* Reads the time, and makes it the anchor. */
uint64_t clock_anchor(struct clock *clock) PRIVATE(clock_anchor);
