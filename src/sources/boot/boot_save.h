/* Makes the boot's snapshot, on our clock and with names. It runs in a worker, repeatably. */
#pragma once

#include "boot_drain.h"
#include "save.h"

/* Leaves the boot's figures and notices in the snapshot's summary. */
int boot_save(struct boot_copy *copy, struct capture_snapshot *snapshot, const char *dir,
	      struct saved *ret, struct error *err);
