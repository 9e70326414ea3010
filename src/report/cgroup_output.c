#include "cgroup_output.h"

void json_cgroup(struct json *json, struct recorded_cgroup cgroup)
{
	struct cgroup_names names = cgroup_names(cgroup);
	json_string(json, "cgroup", cgroup.path);
	json_text(json, "unit", names.unit);
	if (!*names.container.id) {
		json_null(json, "container");
		return;
	}
	json_open(json, "container", "{");
	json_text(json, "id", names.container.id);
	json_text(json, "name", names.container.name);
	json_text(json, "pod", names.container.pod);
	json_text(json, "namespace", names.container.namespace);
	json_close(json, "}");
}
