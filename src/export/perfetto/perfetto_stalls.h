/* Each stall as a slice with its verdict, from which arrows lead along its chain. */
#pragma once

#include "perfetto_trace.h"

void perfetto_add_stalls(struct perfetto_trace *trace, struct export *export);
