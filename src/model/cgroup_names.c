#include "cgroup_names.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#define ID_DIGITS 64
#define LXC_PREFIX "lxc.payload."

/* Runtimes write ID, or NAME-ID, and add .scope under systemd. */
static void find_container(const char *folder, struct cgroup_names *names)
{
	const char *dash = strrchr(folder, '-'), *id = dash ? dash + 1 : folder;
	if (strncmp(folder, LXC_PREFIX, strlen(LXC_PREFIX)) == 0)
		snprintf(names->container_id, sizeof(names->container_id), "%s",
			 folder + strlen(LXC_PREFIX));
	/* conmon watches a container from outside. */
	else if (strspn(id, "0123456789abcdef") == ID_DIGITS && !strstr(folder, "conmon") &&
		 (!id[ID_DIGITS] || strcmp(id + ID_DIGITS, ".scope") == 0))
		snprintf(names->container_id, sizeof(names->container_id), "%.*s", ID_DIGITS, id);
}

struct cgroup_names cgroup_names(const char *path)
{
	struct cgroup_names names = {"", ""};
	while (path && *(path += strspn(path, "/"))) {
		char folder[NAME_MAX + 1];
		size_t length = strcspn(path, "/");
		snprintf(folder, sizeof(folder), "%.*s", (int)length, path);
		if (fnmatch("?*.service", folder, 0) == 0 || fnmatch("?*.scope", folder, 0) == 0)
			memcpy(names.unit, folder, sizeof(folder));
		find_container(folder, &names);
		path += length;
	}
	return names;
}
