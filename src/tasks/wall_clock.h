/* Notices when wall time jumps against the time base: a step of the clock, or a suspend. */
#pragma once

#include "state_record.h"

struct wall_clock {
	int fd; /* readable after a jump; negative if the kernel cannot tell us */
	uint64_t offset_ns, confirmed_ns;
};

void wall_clock_init(struct wall_clock *clock);
/* True the first time and after each jump, with the record that says so. */
bool wall_clock_check(struct wall_clock *clock, struct state_record *ret);
/* Call when the descriptor is readable. */
void wall_clock_rearm(const struct wall_clock *clock);
