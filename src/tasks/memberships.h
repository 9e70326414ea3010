/* Follows which cgroup each process is in, for the state and for the scope of --container. */
#pragma once

#include "cgroup_names.h"
#include "loop.h"
#include "scope.h"
#include "summary.h"

struct memberships;

/* `on_news` should call memberships_drain(). Borrows the scope. NULL if memory ran out. */
struct memberships *memberships_new(struct scope *scope, struct loop *loop, loop_callback on_news,
				    void *context);
/* These accept NULL. */
void memberships_free(struct memberships *all);
/* Appends records for every running process. They belong after those of its task. */
void memberships_seed(struct memberships *all, struct bytes *records);
/* Appends what has changed. If reports were lost, that ends in a gap record. */
void memberships_drain(struct memberships *all, struct bytes *records);
/* The id of a running process's cgroup, or 0. */
uint64_t memberships_cgroup_of(const struct memberships *all, uint32_t pid);
/* As far as it is known by now, and told from the others of its pod. Empty for no container. */
struct container_text memberships_container(const struct memberships *all, uint64_t cgroup_id);
/* It is readable when a search for containers' names has news. -1 unless the scope waits for one.
 */
int memberships_search_fd(const struct memberships *all);
void memberships_count_skipped(const struct memberships *all, struct summary *summary);
