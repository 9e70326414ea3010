/* A recorder's figures in Prometheus's text format. docs/reference/metrics.md lists them. */
#pragma once

#include "latency_programs.h"
#include "program_totals.h"

#define METRICS_FIRST_WORDS "# HELP lookback_"

/* `status` has the pairs of `lookback status`, and "up". `latency` may be NULL. */
void metrics_text(const struct bytes *status, const struct latency *latency,
		  const struct program_totals *programs, struct bytes *text);
