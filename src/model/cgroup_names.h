/* What the path of a process's cgroup says of it. */
#pragma once

#include <limits.h>

/* Each is empty if the path does not have it. */
struct cgroup_names {
	char unit[NAME_MAX + 1];	 /* systemd's innermost service or scope */
	char container_id[NAME_MAX + 1]; /* 64 hexadecimal digits, or LXC's name for it */
};

/* Accepts NULL. */
struct cgroup_names cgroup_names(const char *path);
