/*
 * The timed calls that have begun and not ended. No probe sees an exception or a longjmp() leave
 * one, so this looks at the programs to find out.
 */
#pragma once

#include "latency_programs.h"
#include "timed_calls_shared.h"

typedef void (*open_call_visitor)(void *context, const struct call_key *key,
				  const struct open_call *call);
/* It reads no program's memory, and so visits abandoned calls too until they have been found. */
void open_calls_visit(const struct latency *latency, open_call_visitor visit, void *context);

/* Ends the calls of threads that are gone. It reads no program's memory. */
void open_calls_end_orphans(const struct latency *latency);
/* Ends them all, as missed. For after a time without probes. */
void open_calls_forget(const struct latency *latency);
/* Ends the abandoned ones, and marks those that are provably under way far past their threshold.
 * It reads programs' stacks, and so belongs in a worker. */
void open_calls_inspect(const struct latency *latency);
