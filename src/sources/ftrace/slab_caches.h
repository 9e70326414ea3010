/* The kernel's slab caches, as /proc/slabinfo lists them. */
#pragma once

#include "vec.h"

/* Appends one record for each to a record string. Returns their objects in use; 0 if unknown. */
uint64_t slab_caches_read(struct bytes *records);
