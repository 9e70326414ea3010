/* Limits an ftrace instance to the scope. It knows threads alone, and follows their forks. */
#pragma once

#include "scope.h"
#include "trace_group.h"

/* Before the group records. Does nothing for the whole machine. */
int trace_scope_apply(const struct trace_group *group, const struct scope *scope,
		      struct error *err);
/* Adds the threads that have joined the scope's cgroup. */
void trace_scope_refresh(const struct trace_group *group, const struct scope *scope);
