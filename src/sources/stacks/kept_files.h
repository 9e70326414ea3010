/*
 * Holds on to the programs and libraries of processes that leave stacks, so that those still get
 * their names after an upgrade has replaced the files and ended the processes. Only files on the
 * root's file system are held, since a descriptor would keep any other from being unmounted.
 */
#pragma once

#include "live_process.h"

/* All zeros is an empty one. */
struct kept_files {
	VEC(struct kept_file {
		uint64_t device, inode, used_ns;
		int fd;
	}) all;
};

void kept_files_add(struct kept_files *kept, const struct live_process *process, uint64_t now_ns);
/* Lets go of those that no process has needed for a while. With UINT64_MAX, of all. */
void kept_files_expire(struct kept_files *kept, uint64_t now_ns);
