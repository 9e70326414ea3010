/* Turns the latency profiles into records: the kernel's pages, and the spans in programs' rings. */
#pragma once

#include "profile_layout.h"
#include "program_rings.h"

/* The pages of the streams STREAM_HISTOGRAMS and STREAM_TABLES, live or found. */
struct profile_pages {
	VEC(const struct page *) all;
	uint32_t epoch;
};

void histogram_add(struct histogram *sum, const volatile struct histogram *part);

/* Appends records. `described` has the profiles' starting points and the spans' definitions. */
void profile_records(const struct profile_pages *pages, const struct bytes *described,
		     const struct program_rings *programs, const struct state *state,
		     uint64_t time_ns, struct bytes *records);
