/* Reads the histograms and tables that the latency programs keep, and starts them afresh. */
#pragma once

#include "latency_programs.h"
#include "state_record.h"

/* It lacks `since_ns`. */
struct profile_facts profile_read(const struct latency *latency, enum latency_kind kind);
/* Appends every CPU's rows to a record string. */
void profile_tables_read(const struct latency *latency, struct bytes *records);
void profiles_reset(struct latency *latency);
