/* Reads and tends the table of services that the programs fill. */
#pragma once

#include "request_programs.h"
#include "rules.h"
#include "vec.h"

/* NULL while that entry is free, and if requests are not measured. */
struct service *service_entry(const struct request_tables *tables, uint32_t index);
/* False for a moment after a service has turned up in a container. */
static inline bool service_is_named(const struct service *service)
{
	return !service->contained_pid || service->has_container_name;
}

/* All that it has not held back, since it was first seen. */
struct histogram service_total(const struct request_tables *tables, uint32_t index);
/* The entry is then free for another service, and its figures are gone. */
void service_forget(const struct request_tables *tables, uint32_t index);

/* Starts the figures that services_describe() gives afresh. */
void services_reset(const struct request_tables *tables);
/* Appends a record of each service, and one of its worst. */
void services_describe(const struct request_tables *tables, const struct slow_rules *rules,
		       uint32_t epoch, uint64_t time_ns, struct bytes *records);

/*
 * From now on, that service's waits at this site are long polls unless work ends them.
 * Returns whether the site is new, and has pushed out no other.
 */
bool services_learn_idle_site(const struct request_tables *tables, uint64_t key,
			      struct idle_site site);
