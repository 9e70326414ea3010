/* What a process's cgroup says of it: its unit of systemd's, and its container. */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* Both are NULL if it is not known. */
struct recorded_cgroup {
	const char *path;
	/* What its runtime's files said: a container's id, name, pod and namespace, each ended by a
	 * newline. It is empty if they said nothing. */
	const char *found;
};

/* Each is empty if it is not known, and the id is for no container. */
struct container {
	char id[80]; /* mostly 64 hexadecimal digits; else the name that its runtime knows it by */
	char name[128], pod[NAME_MAX + 1], namespace[64];
};

struct cgroup_names {
	char unit[NAME_MAX + 1]; /* the innermost service or scope */
	struct container container;
	bool has_random_id; /* so the name can only be found in the runtime's files */
};

struct cgroup_names cgroup_names(struct recorded_cgroup cgroup);

/* The same, borrowed. None is NULL. */
struct place_names {
	const char *unit, *id, *name, *pod, *namespace;
};

static inline struct place_names place_names_of(const struct cgroup_names *names)
{
	const struct container *own = &names->container;
	return (struct place_names){names->unit, own->id, own->name, own->pod, own->namespace};
}

/* For --container: an id or its start, a name, a unit, POD, NAMESPACE/POD or NAMESPACE/POD/NAME. */
bool place_is_called(struct place_names place, const char *name);
bool cgroup_is_called(struct recorded_cgroup cgroup, const char *name);

/* "shop/orders-7d9f" for a pod's, or with `tells_siblings_apart` "shop/orders-7d9f/app"; else its
 * name, or the start of its id. Empty for no container. */
struct container_text {
	char text[sizeof(struct container)];
};
struct container_text container_text(struct place_names place, bool tells_siblings_apart);
struct container_text cgroup_container_text(struct recorded_cgroup cgroup,
					    bool tells_siblings_apart);
