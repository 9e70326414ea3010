#include "service_containers.h"

#include "formatted.h"
#include "proc_task.h"

/* The index of another service that would look the same in that container, or SERVICES_MAX. */
static uint32_t find_namesake(const struct request_tables *tables, const struct service *service,
			      const char *container)
{
	uint32_t index = 0;
	for (; index < SERVICES_MAX; index++) {
		const struct service *other = service_entry(tables, index);
		if (other && other != service && service_is_named(other) &&
		    other->kind == service->kind && strcmp(other->container, container) == 0 &&
		    memcmp(other->process, service->process, sizeof(other->process)) == 0 &&
		    memcmp(other->address, service->address, sizeof(other->address)) == 0)
			break;
	}
	return index;
}

uint32_t service_name_container(const struct request_tables *tables, uint32_t index,
				const struct tracker *tracker, uint64_t *cgroup_id)
{
	struct service *service = service_entry(tables, index);
	const struct memberships *memberships = tracker_memberships(tracker);
	*cgroup_id = *cgroup_id ?: memberships_cgroup_of(memberships, service->contained_pid);
	char name[sizeof(service->container)];
	snprintf(name, sizeof(name) - sizeof("#256"), "%s",
		 memberships_container(memberships, *cgroup_id).text);
	/* The recorder may no longer know a cgroup that it has seen long ago. */
	if (!*name && service->has_container_name)
		return SERVICES_MAX;
	uint32_t namesake = find_namesake(tables, service, name);
	const struct service *other =
		namesake < SERVICES_MAX ? service_entry(tables, namesake) : NULL;
	bool replaces = other && other->contained_pid &&
			!proc_task_is_alive(other->contained_pid) &&
			proc_task_is_alive(service->contained_pid);
	snprintf(service->container, sizeof(service->container), "%s%s", name,
		 other && !replaces ? formatted("#%u", index + 1).text : "");
	service->has_container_name = true;
	return replaces ? namesake : SERVICES_MAX;
}
