/* The histogram of each service, for `top`. */
#pragma once

#include "json.h"
#include "kinds.h"
#include "state.h"

/* These return false if memory ran out. */
bool show_services_text(const struct state *state, enum latency_kind kind, uint64_t most);
bool json_services(struct json *json, const struct state *state, enum latency_kind kind,
		   uint64_t most);

/* The key "histogram". */
void json_histogram(struct json *json, const uint64_t buckets[HISTOGRAM_BUCKETS]);
void show_histogram(const uint64_t buckets[HISTOGRAM_BUCKETS]);
