/*
 * Holds the boot's events in memory until they are on a disk that will stay. The root file system
 * may still be read-only, or the initramfs, which is deleted when the real one takes its place.
 */
#pragma once

#include "recorder_parts.h"

struct boot_keeper;

/* Also starts the first try at saving them. */
int boot_keeper_start(const struct recorder_parts *parts, struct boot_keeper **ret,
		      struct error *err);
void boot_keeper_free(struct boot_keeper *keeper);
/* Tries to save them at once, if that is still needed. Accepts NULL. */
void boot_keeper_try_now(struct boot_keeper *keeper);
