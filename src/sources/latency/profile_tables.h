/* Reads the histograms and tables that the latency programs keep, and starts them afresh. */
#pragma once

#include "latency_programs.h"
#include "profile_records.h"

/* Appends a record for each kind. It holds the counts at the last reset, negated, so that adding
 * the present counts gives those since the reset. */
void profiles_describe(const struct latency *latency, const struct latency_config *config,
		       uint64_t since_ns, struct bytes *records);

/* Accepts NULL. False when memory ran out. */
bool profile_pages_list(const struct latency *latency, struct profile_pages *pages);
void profiles_reset(struct latency *latency);
/* Since the programs were loaded, whatever has been reset. Accepts NULL. */
struct histogram profile_total(const struct latency *latency, enum latency_kind kind);
