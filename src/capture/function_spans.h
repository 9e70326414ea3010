/* Finds the functions that --span names, and sets probes on their calls and returns. */
#pragma once

#include "latency_programs.h"

/* Whether every function can be found. Needs no privilege. */
int function_spans_check(const struct function_spans *spans, struct error *err);
void function_spans_prepare(struct scheduler_bpf *bpf, bool used);
int function_spans_attach(struct latency *latency, const struct source_setup *setup,
			  struct error *err);
/* Appends the definitions of the events in the stream `spans` to a record string. */
void function_spans_define(const struct function_spans *spans, uint64_t ring_id,
			   struct bytes *records);
