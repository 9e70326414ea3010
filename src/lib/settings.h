/* What the environment and the machine say. */
#pragma once

#include "common.h"

enum mode { MODE_UNKNOWN, MODE_ON, MODE_OFF };

struct settings {
	char runtime_dir[4096];
	uint32_t event_pages;
	bool trusts_ticks;
	uint64_t clock_offset_ns; /* of our time namespace */
	uint64_t pid_namespace;
	uint8_t boot_id[16];
};
extern struct settings settings PRIVATE(settings);

/* Makes no system call. Leaves the mode unknown if there is no environment yet. */
void settings_read_environment(void) PRIVATE(settings_read_environment);
void settings_read_machine(void) PRIVATE(settings_read_machine);
