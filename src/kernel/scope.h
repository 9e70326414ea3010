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

/* The union of both parts, descendants included; with neither, the whole machine. */
struct scope_request {
	uint32_t pids[SCOPE_PIDS_MAX];
	size_t pid_count;
	const char *cgroup; /* a cgroup v2 folder, or its path below the cgroup mount */
};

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
/* Appends its cgroup's threads, and `with_pids` its processes' too. False when memory ran out. */
bool scope_list_threads(const struct scope *scope, bool with_pids, thread_ids *threads);
void scope_note_fork(struct scope *scope, uint32_t parent_pid, uint32_t pid);
/* Follows a cgroup that was removed and made again, as when a service restarts. */
void scope_refresh(struct scope *scope);

/* Borrowed descriptors of the maps that BPF programs consult; negative for a part not in use. */
struct scope_maps {
	int pids_fd, cgroup_fd;
	uint64_t cgroup_id;
};
struct scope_maps scope_maps(const struct scope *scope);
/* Adds the runs of its BPF programs that the kernel skipped. Accepts NULL. */
void scope_count_skipped(const struct scope *scope, struct summary *summary);
