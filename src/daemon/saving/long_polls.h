/*
 * A thread that waits on a futex may be stuck on a lock or be holding a long poll, and only its
 * stack tells which. So the first such request gets a snapshot, and `auto` learns from that.
 */
#pragma once

#include "explain.h"
#include "recorder_parts.h"

/* In the worker that has saved the snapshot: adds what its stalls teach to the result. */
void long_polls_note(const struct findings *findings, struct bytes *result);
/* In the recorder: learns that. Returns whether the trigger was a long poll that will not recur. */
bool long_polls_learn(const struct recorder_parts *parts, const struct bytes *result);
