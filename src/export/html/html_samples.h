/* A page's CPU samples, each with its time and thread, so that a flame graph can follow both. */
#pragma once

#include "html_lanes.h"

/* Writes the members `samples` and `samples_are_thinned`, and names their threads' lanes. */
int html_samples_write(struct html_scene *scene, struct html_lanes *lanes, struct json *json,
		       struct error *err);
