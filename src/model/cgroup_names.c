#include "cgroup_names.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#define ID_DIGITS 64
#define ID_LEAST_DIGITS 4
#define ID_SHOWN_DIGITS 12
#define HEX_DIGITS "0123456789abcdef"

#define COPY(array, text, length) snprintf(array, sizeof(array), "%.*s", (int)(length), text)

/* What lies between a prefix and a suffix. NULL if the folder has not both, or nothing else. */
static const char *between(const char *folder, const char *prefix, const char *suffix,
			   size_t *length)
{
	size_t before = strlen(prefix), after = strlen(suffix), whole = strlen(folder);
	*length = whole - before - after;
	return whole > before + after && strncmp(folder, prefix, before) == 0 &&
			       strcmp(folder + whole - after, suffix) == 0
		       ? folder + before
		       : NULL;
}

static void find_container(const char *parent, const char *folder, struct cgroup_names *names)
{
	/* Runtimes write ID, RUNTIME-ID or SLICE:RUNTIME:ID, and add .scope under systemd. */
	size_t length = strlen(folder);
	length -= fnmatch("*.scope", folder, 0) == 0 ? strlen(".scope") : 0;
	const char *id = length >= ID_DIGITS ? folder + length - ID_DIGITS : NULL, *name;
	/* conmon watches a container from outside. */
	if (id && strspn(id, HEX_DIGITS) == ID_DIGITS && (id == folder || strchr("-:", id[-1])) &&
	    !strstr(folder, "conmon")) {
		names->container = (struct container){""};
		COPY(names->container.id, id, ID_DIGITS);
		names->has_random_id = true;
	} else if ((name = between(folder, "lxc.payload.", "", &length)) ||
		   (name = between(folder, "runc-", ".scope", &length)) ||
		   (name = between(folder, "crun-", ".scope", &length)) ||
		   (strcmp(parent, "lxc") == 0 && (name = between(folder, "", "", &length)))) {
		COPY(names->container.id, name, length);
		COPY(names->container.name, name, length);
		names->has_random_id = false;
	}
}

static void add_found(const char *found, struct container *container)
{
	const char *lines[4];
	size_t lengths[4];
	for (size_t i = 0; i < 4; i++) {
		lines[i] = found;
		found += lengths[i] = strcspn(found, "\n");
		found += *found != '\0';
	}
	if (!lengths[0])
		return;
	COPY(container->id, lines[0], lengths[0]);
	COPY(container->name, lines[1], lengths[1]);
	COPY(container->pod, lines[2], lengths[2]);
	COPY(container->namespace, lines[3], lengths[3]);
}

struct cgroup_names cgroup_names(struct recorded_cgroup cgroup)
{
	struct cgroup_names names = {""};
	char parent[NAME_MAX + 1] = "", folder[NAME_MAX + 1];
	for (const char *path = cgroup.path; path && *(path += strspn(path, "/"));) {
		size_t length = strcspn(path, "/");
		COPY(folder, path, length);
		if (fnmatch("?*.service", folder, 0) == 0 || fnmatch("?*.scope", folder, 0) == 0)
			memcpy(names.unit, folder, sizeof(folder));
		find_container(parent, folder, &names);
		memcpy(parent, folder, sizeof(folder));
		path += length;
	}
	add_found(cgroup.found ?: "", &names.container);
	return names;
}

bool place_is_called(struct place_names place, const char *name)
{
	size_t length = strlen(name);
	if (!length)
		return false;
	if (length >= ID_LEAST_DIGITS && !name[strspn(name, HEX_DIGITS "ABCDEF")] &&
	    strncasecmp(name, place.id, length) == 0)
		return true;
	if (strncmp(name, place.unit, length) == 0 &&
	    (!place.unit[length] || strcmp(place.unit + length, ".service") == 0))
		return true;
	return strcmp(name, place.id) == 0 || strcmp(name, place.name) == 0 ||
	       strcmp(name, place.pod) == 0 ||
	       strcmp(name, container_text(place, false).text) == 0 ||
	       strcmp(name, container_text(place, true).text) == 0;
}

struct container_text container_text(struct place_names place, bool tells_siblings_apart)
{
	struct container_text out;
	bool adds_name = tells_siblings_apart && *place.name;
	if (*place.pod)
		snprintf(out.text, sizeof(out.text), "%s%s%s%s%s", place.namespace,
			 *place.namespace ? "/" : "", place.pod, adds_name ? "/" : "",
			 adds_name ? place.name : "");
	else
		COPY(out.text, *place.name ? place.name : place.id,
		     *place.name ? strlen(place.name) : ID_SHOWN_DIGITS);
	return out;
}

struct container_text cgroup_container_text(struct recorded_cgroup cgroup,
					    bool tells_siblings_apart)
{
	struct cgroup_names names = cgroup_names(cgroup);
	return container_text(place_names_of(&names), tells_siblings_apart);
}

bool cgroup_is_called(struct recorded_cgroup cgroup, const char *name)
{
	struct cgroup_names names = cgroup_names(cgroup);
	return place_is_called(place_names_of(&names), name);
}
