/* The cached probes that a recording asks for, each checked against the build that is here. */
#pragma once

#include "event_requests.h"
#include "resolve.h"

/* The kernel takes tens of milliseconds to let go of each. */
#define PLANNED_PROBES_MAX 1000

/* One event, which may have several places. */
struct planned_probe {
	char name[sizeof(PROBE_PREFIX) + PROBE_NAME_BYTES]; /* "probe:vfs_read" */
	const struct resolved *resolved;
	const struct probe *first; /* of its places, in that one's set */
	/* Once it is set. */
	char kernel_name[2 * PROBE_NAME_BYTES];
	uint32_t event_id;
};

/* Steps through its places, from NULL until it returns false. */
bool planned_place_next(const struct planned_probe *planned, const struct probe **place);

/* All zeros is an empty one. What it holds never moves. */
struct probe_plan {
	VEC(struct resolved *) builds;
	VEC(struct planned_probe *) events;
	VEC(struct planned_probe *) latest; /* those that the latest request names */
};

int probe_plan_add(struct probe_plan *plan, const struct event_request *request,
		   const struct probe_options *options, struct error *err);
void probe_plan_clear(struct probe_plan *plan);
