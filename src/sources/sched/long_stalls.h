/*
 * Keeps the scheduler's history from the start of a stall that is under way, condensed, when the
 * rings would overwrite it. It does no work while half of each ring reaches back that far.
 */
#pragma once

#include <stdint.h>

struct long_stalls;

/* Asks it to keep what has happened since one time, until a later one. Accepts NULL. */
void long_stalls_keep(struct long_stalls *stalls, uint64_t since_ns, uint64_t until_ns);
