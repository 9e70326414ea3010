/*
 * A page's threads and CPUs. It goes through the history twice: first to count, and then to keep
 * what lies in a window or is long, and to sum the rest up.
 */
#pragma once

#include "actor.h"
#include "html_waits.h"

/* All zeros is an empty one. */
struct html_lanes {
	VEC(struct html_lane) all;
	struct idmap by_id;
	struct html_waits waits;
	uint64_t brief_ns; /* what is shorter may be summed up */
	size_t kept_for_stacks, left_out;
	struct pool pool;
};

/* Takes each segment of the first pass. Returns since when the thread had been runnable, if this is
 * the run that followed; else 0. */
uint64_t html_lanes_count(struct html_scene *scene, struct html_lanes *lanes, uint32_t tid,
			  const struct segment *segment);
/* Call it between the passes, once the windows are settled. */
void html_lanes_plan(const struct html_scene *scene, struct html_lanes *lanes);
void html_lanes_add(struct html_scene *scene, struct html_lanes *lanes, uint32_t tid,
		    const struct segment *whole);
/* Gives a thread a lane and a name, even if it has no segment. */
void html_lanes_name(struct html_scene *scene, struct html_lanes *lanes, uint32_t tid,
		     uint64_t time_ns);
/* Writes the members `threads`, `cpus`, `waits` and `threads_left_out`. */
void html_lanes_write(const struct html_scene *scene, struct json *json,
		      const struct html_lanes *lanes);
void html_lanes_clear(struct html_lanes *lanes);
