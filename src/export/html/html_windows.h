/* The times for which a page has every switch. Elsewhere it sums the brief ones up. */
#pragma once

#include "history_walk.h"

/* Start with the first member. */
struct html_windows {
	struct interval all;
	uint64_t events;
	VEC(uint64_t) milestones; /* the time of every so many scheduler events */
	interval_list chosen;	  /* once settled: in order, and apart */
	bool failed;
};

/* Takes the time of each scheduler event, in order. Then windows can be added. */
void html_windows_count(struct html_windows *windows, uint64_t time_ns);
/* It has about so many events, as many before the time as after it. If the time itself has too
 * many, it covers its end, and a little of its start. */
void html_windows_add(struct html_windows *windows, struct interval time, size_t events);
/* Call it after the last is added, and before any look-up. */
void html_windows_settle(struct html_windows *windows);
bool html_windows_touch(const struct html_windows *windows, struct interval time);
void html_windows_clear(struct html_windows *windows);
