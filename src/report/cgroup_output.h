/* A process's cgroup, unit and container, in JSON. */
#pragma once

#include "cgroup_names.h"
#include "json.h"

/* Writes the members `cgroup`, `unit` and `container`. */
void json_cgroup(struct json *json, struct recorded_cgroup cgroup);
