/* Gives CPU samples the stacks that were unwound for them, in place of their frame pointers'. */
#pragma once

#include "unwound_log.h"

/*
 * Writes a ring's samples anew into `memory`, which must be empty, and points the ring there. Its
 * pages must have been scrubbed. It appends the locations that they need to `records`.
 */
bool whole_samples_join(struct ring_copy *ring, struct unwound_stacks *unwound,
			struct bytes *memory, struct bytes *records);
