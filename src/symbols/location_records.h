/* Turns locations into records. */
#pragma once

#include "idmap.h"
#include "state.h"

typedef void (*record_callback)(void *context, const struct state_record *record);

/* Emits its record after its callers', unless `emitted` has them already. Returns its id. */
uint64_t location_emit(const struct location *location, struct idmap *emitted, record_callback emit,
		       void *context);
