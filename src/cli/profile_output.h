/* Writes the latency profiles, for `top`. */
#pragma once

#include "reports.h"

struct profile_choice {
	unsigned kinds; /* 0 for all */
	bool by_process, with_stacks, with_bars;
	uint64_t rows;
};

/* Both return false if memory ran out. */
bool show_profiles_text(const struct reader *reader, const struct profile_choice *choice);
bool show_profiles_json(const struct reader *reader, const struct profile_choice *choice);
