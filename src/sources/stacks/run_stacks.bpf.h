/* The ring for the stacks of long runs and of crashes. */
#pragma once

#include "latency.bpf.h"

DEFINE_RING(raw);
#define RAW_RING RING(raw)
#include "raw_stacks.bpf.h"
