/* What a recorder is to take from the kernel. */
#pragma once

#include "event_requests.h"
#include "latency_config.h"
#include "scope.h"
#include "units.h"

#define MEMORY_MAX_BYTES (64 * GIB)
#define STATE_MEMORY_MIN_BYTES (256 * KIB)
#define STATE_MEMORY_MAX_BYTES (128 * MIB)

struct capture_config {
	uint64_t memory_bytes, state_memory_bytes; /* 0 for the defaults */
	uint64_t sample_hz;
	struct scope_request scope;
	struct latency_config latency;
	struct event_requests events;
	struct probe_options probes;
	bool takes_boot;
	uint64_t settings_hash; /* of the options that shape the maps; part of the pins' name */
	/* Hears of each thing that cannot be recorded, with the cause and the remedy. */
	void (*notify)(void *context, unsigned features, const char *message);
	void *context;
};
