/* Chooses the kernel parameters that set memory aside for ftrace's persistent buffer. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct reservation {
	char parameters[160];
	bool is_fixed; /* at an address of our choosing, which a kexec does not move */
};

/* `bytes` is a multiple of 2 MiB. Without this machine's map of memory, it leaves the place to the
 * kernel. */
struct reservation reservation_choose(uint64_t bytes, bool for_this_machine);
