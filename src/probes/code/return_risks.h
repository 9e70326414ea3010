/*
 * A return probe replaces the return address on the program's stack. This knows where that would
 * crash or corrupt the program.
 */
#pragma once

#include "binary.h"
#include "probe_set.h"

/* Why any return probe would harm this program, whatever it probes; NULL if none is known. */
const char *returns_never_safe(const struct binary *binary);
/* Finds the first of a program's probes that is known to be unsafe, and says why. Else NULL. */
const struct probe *returns_find_risk(const struct binary *binary, const struct probe_set *set,
				      const char **ret_reason);
