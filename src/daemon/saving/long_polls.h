/*
 * A thread that waits on a futex may be stuck on a lock or be holding a long poll, and only its
 * stack tells which. So the first such request gets a snapshot, and `auto` learns from that.
 */
#pragma once

#include "recorder_parts.h"

/* In the worker that has saved the snapshot: adds what it teaches to the result. */
void long_polls_find(const char *path, struct bytes *result);
/* In the recorder: learns that. Returns whether the trigger was a long poll that will not recur. */
bool long_polls_learn(const struct recorder_parts *parts, const struct bytes *result);
