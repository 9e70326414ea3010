#include "cgroup_output.h"

static void json_name(struct json *json, const char *key, const char *name)
{
	json_string(json, key, *name ? name : NULL);
}

void json_cgroup(struct json *json, struct recorded_cgroup cgroup)
{
	struct cgroup_names names = cgroup_names(cgroup);
	json_string(json, "cgroup", cgroup.path);
	json_name(json, "unit", names.unit);
	if (!*names.container.id) {
		json_null(json, "container");
		return;
	}
	json_open(json, "container", "{");
	json_name(json, "id", names.container.id);
	json_name(json, "name", names.container.name);
	json_name(json, "pod", names.container.pod);
	json_name(json, "namespace", names.container.namespace);
	json_close(json, "}");
}
