/* The processes whose stacks and mappings are recorded. */
#pragma once

#include "cleanup.h"
#include "fail.h"
#include "pins.h"
#include "summary.h"
#include "vec.h"

#include <stdbool.h>
#include <stdint.h>

#define SCOPE_PIDS_MAX 64

/* The union of its parts, descendants included; with none, the whole machine. */
struct scope_request {
	uint32_t pids[SCOPE_PIDS_MAX];
	size_t pid_count;
	const char *cgroup;    /* a cgroup v2 folder, or its path below the cgroup mount */
	const char *container; /* see place_is_called() */
};

/* Whether a running process can come into it, or leave it. */
static inline bool scope_can_be_joined(const struct scope_request *request)
{
	return request->cgroup || request->container;
}

/* Checks that the processes and the cgroup exist. Needs no privilege. */
int scope_request_check(const struct scope_request *request, struct error *err);

struct scope;

/* Borrows the request. Without BTF it relies on scope_note_fork(). */
int scope_new(const struct scope_request *request, bool has_btf, struct pins *pins,
	      struct scope **ret, struct error *err);
void scope_free(struct scope *scope);
DEFINE_AUTO(struct scope *, scope_free)

/* Any process may join a cgroup later, so with one, the mappings of all are followed. */
bool scope_wants_mappings(const struct scope *scope, uint32_t pid);
/* Whether it hears of forks only through scope_note_fork(), and so perhaps after a child's
 * mappings. */
bool scope_learns_forks_late(const struct scope *scope);
bool scope_has_process(const struct scope *scope, uint32_t pid);
bool scope_is_machine(const struct scope *scope);
typedef VEC(uint32_t) thread_ids;
/* Appends the threads of its cgroup and containers, and `with_pids` its processes' too. False when
 * memory ran out. */
bool scope_list_threads(const struct scope *scope, bool with_pids, thread_ids *threads);
void scope_note_fork(struct scope *scope, uint32_t parent_pid, uint32_t pid);
/* The name of --container, or NULL. */
const char *scope_container(const struct scope *scope);
/* Says whether a process is in a container of that name. Its new children then are too. */
void scope_note_container(struct scope *scope, uint32_t pid, bool is_inside);
/* Whether no process has been in such a container so far. */
bool scope_lacks_container(const struct scope *scope);
/* Follows a cgroup that was removed and made again, as when a service restarts. */
void scope_refresh(struct scope *scope);

/* Borrowed descriptors of the maps that BPF programs consult; negative for a part not in use. The
 * second is there whenever the scope can be joined, if only to tell them that. */
struct scope_maps {
	int pids_fd, cgroup_fd;
	uint64_t cgroup_id;
};
struct scope_maps scope_maps(const struct scope *scope);
/* Adds the runs of its BPF programs that the kernel skipped. Accepts NULL. */
void scope_count_skipped(const struct scope *scope, struct summary *summary);
