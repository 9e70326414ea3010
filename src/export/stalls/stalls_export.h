/* What the formats that have stalls share. */
#pragma once

#include "export.h"
#include "stall_row.h"

/* Calls back for each chosen stall of the source, in no order. Returns how many there were. */
int64_t export_each_stall(struct export *export,
			  void (*take)(void *context, const struct stall_row *row), void *context,
			  struct error *err);
