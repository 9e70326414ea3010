/* The latency profiles as they stand: the kernel's, and the spans in programs' rings. */
#pragma once

#include "capture.h"
#include "program_rings.h"

/* Appends to a record string. */
void profile_records(const struct capture_view *view, const struct program_rings *programs,
		     const struct state *state, struct bytes *records);
