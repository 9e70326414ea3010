/*
 * A timeline that outlasts the scheduler's rings. The recorder builds one during a long stall, in
 * little memory, and a reader puts it before the events that the rings still had.
 */
#pragma once

#include "timeline.h"

/*
 * If it has more than `most` segments, drops those before its first window, and merges the briefest
 * of the busiest threads and CPUs. False if it has too many threads for that to help.
 */
bool timeline_condense(struct timeline *timeline, size_t most);
/* Appends a record for each segment. It has had every event up to `until_ns`. */
void timeline_save(const struct timeline *timeline, uint64_t until_ns, struct bytes *records);
/* Gives a new timeline the saved segments before `until_ns`, from where its events will follow. */
bool timeline_restore(struct timeline *timeline, const struct state *state, uint64_t until_ns);
