/* Writes the latency profiles, for `top`. */
#pragma once

#include "initcall_output.h"

struct profile_choice {
	unsigned kinds; /* 0 for all */
	bool by_process, with_stacks, with_bars;
	uint64_t rows;
	const struct initcalls *initcalls; /* to show beside them; NULL for none */
};

/* Both return false if memory ran out. */
bool show_profiles_text(const struct reader *reader, const struct profile_choice *choice);
bool show_profiles_json(const struct reader *reader, const struct profile_choice *choice);
