/* Works out the kernel parameters that capture events during a boot, or keep them past a reboot. */
#pragma once

#include "units.h"

#include <stdbool.h>

/* The names of events may take this much of the 2,048 bytes of the kernel's command line. */
#define BOOT_NAMES_MAX_BYTES 1500

/* Fill in the first part. */
struct boot_parameters {
	uint64_t bytes, persist_bytes; /* for each CPU; 0 for the defaults */
	bool is_unchecked, persists;

	char text[2 * BOOT_NAMES_MAX_BYTES];
	bool captures, survives_kexec;
	uint64_t reserved_bytes;
	struct error
		why_unchecked; /* empty unless this kernel's list of events could not be read */
};

/* `events` ends with NULL. */
int boot_parameters_make(struct boot_parameters *boot, char **events, struct error *err);
