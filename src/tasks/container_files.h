/*
 * Finds a container's names in the files of its runtime, and of Kubernetes. Those also hold
 * secrets, of which nothing leaves this file.
 */
#pragma once

#include "cgroup_names.h"

/* The root of the machine's own files, which is not ours if we are in a container too. */
int host_root_open(void);

/* Whether a runtime has a container whose id is the cgroup's last folder. It never waits. */
bool container_is_folder(int root_fd, const char *cgroup_path);

/* Fills in what is found for the container's id. It may wait for a disk, so call it in a worker. */
void container_find_names(int root_fd, const char *cgroup_path, struct container *container);
