/* Notes the cgroups of the processes that a verdict may name, as they are when it is saved. */
#pragma once

#include "contents.h"
#include "state.h"

/* `pids` are those with stacks. It adds those that had long latencies, and the trigger's. */
void cgroup_notes_add(struct contents *contents, const struct state *state,
		      const struct idmap *pids);
