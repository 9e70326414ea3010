/* The namespaces that the recorder itself is in. */
#pragma once

#include "bpf_shared.h"
#include "fail.h"

#include <stdbool.h>

bool has_own_pid_namespace(void);
/* Fails for those in which the kernel's events cannot be recorded. */
int namespaces_check(struct error *err);
/*
 * In a container that has the host's processes, takes the host's view of their cgroups, and its
 * name. Without the privileges for that, it does nothing.
 */
void namespaces_join_host(void);

/* All zeros on the host. Elsewhere kernel_layout_learn() sets it, before any program is loaded. */
extern struct pid_namespace own_pid_namespace;

/* For the open skeleton of programs that include task_ids.bpf.h. */
#define give_pid_namespace(bpf)                             \
	((bpf)->rodata->pid_namespace = own_pid_namespace,  \
	 bpf_map__set_max_entries((bpf)->maps.lb_known_ids, \
				  own_pid_namespace.level ? KNOWN_IDS_MAX : 1))
