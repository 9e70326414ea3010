/*
 * The kernel reports no mremap(), so the state can have nothing, or a library that is long gone,
 * where code has been moved. A worker notes the mappings that it finds in odd places.
 */
#pragma once

#include "unwound_log.h"

/* Replaces the state if such notes contradict it. */
int moved_code_apply(const struct unwound_stacks *unwound, struct state **state, struct error *err);
