/*
 * What is usual for a service: the time that 99% of its requests stayed under, in nine of ten of
 * its last windows that had any. A stall spoils only the window in which it ends, however many
 * victims it has, so it does not raise the figure by which the next one is judged.
 */
#pragma once

#include "profile_layout.h"

#include <stdbool.h>
#include <stdint.h>

#define USUAL_WINDOWS 600

/* All zeros is one that has seen nothing. */
struct usual_time {
	struct histogram seen;
	uint64_t window_count;
	uint8_t windows[USUAL_WINDOWS]; /* each one's bucket */
	uint16_t windows_by_bucket[HISTOGRAM_BUCKETS];
};

/* Ends a window, given all that was ever counted. False if the window had nothing. */
bool usual_time_add(struct usual_time *usual, const struct histogram *total);
/* 0 until a window has had something. */
uint64_t usual_time_ns(const struct usual_time *usual);
