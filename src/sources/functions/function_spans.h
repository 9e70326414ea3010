/* Finds the functions that --span names, and plans the probes that see their calls. */
#pragma once

#include "breakpoints.h"
#include "elf_file.h"
#include "latency_programs.h"
#include "timed_calls_shared.h"

/* Whether every function can be timed. Needs no privilege. */
int function_spans_check(const struct function_spans *spans, struct error *err);
/* Once the programs have loaded. */
int function_spans_plan(const struct latency *latency, const struct source_setup *setup,
			struct error *err);
/* Adds to what happens at an address of a file. */
int function_spans_add_place(const struct latency *latency, struct breakpoints *breakpoints,
			     const struct elf_file *file, uint64_t address, struct call_place what);
/* Appends the definitions of the events in the stream `spans` to a record string. */
void function_spans_define(const struct function_spans *spans, uint64_t ring_id,
			   struct bytes *records);
