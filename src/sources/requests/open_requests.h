/* Looks at the requests that are open, and at the event loops that are away from their polls. */
#pragma once

#include "latency_programs.h"

/* `who` has only the kind and the index, until open_request_confirm() has filled in the rest. */
typedef void (*open_request_visitor)(void *context, struct task_occurrence who, uint64_t since_ns);

/*
 * Visits those of one kind that have lasted `least_ns`, and may be stalls by now. Returns the
 * earliest time at which one that is open is due for a visit, or NEVER_NS.
 */
uint64_t open_requests_visit(const struct latency *latency, enum latency_kind kind,
			     uint64_t least_ns, open_request_visitor visit, void *context);
/* Returns its threshold; UINT64_MAX if it has ended, has no rule, or is a reply that is held. */
uint64_t open_request_confirm(const struct latency *latency, struct task_occurrence *who,
			      uint64_t since_ns);
/* Gives each slow one a record of what is known so far, for a snapshot. */
void open_requests_record(const struct latency *latency);
