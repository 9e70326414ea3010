/* Says in which container each service is. The programs only keep those of different cgroups apart.
 */
#pragma once

#include "services.h"
#include "tracker.h"

/*
 * Names the service at `index`, which must be in use. `cgroup_id` starts as 0, and is the caller's
 * to keep. Returns the index of an entry that it has replaced, as after a restart, or SERVICES_MAX.
 */
uint32_t service_name_container(const struct request_tables *tables, uint32_t index,
				const struct tracker *tracker, uint64_t *cgroup_id);
