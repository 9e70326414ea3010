#include "trace_scope.h"

/* A thread may start between the listing of its process and the kernel's hearing of that. */
#define PASSES_MAX 4

/* Returns how many were missing from the list. */
static int add_missing(const struct trace_group *group, const char *file, const thread_ids *threads)
{
	AUTO_VALUE(bytes_clear) struct bytes listed = {0};
	AUTO_VALUE(bytes_clear) struct bytes missing = {0};
	AUTO_VALUE(idmap_clear) struct idmap known = {0};
	int r = tracefs_read(group->instance.fd, file, &listed), count = 0;
	if (r < 0)
		return r;
	char *at = (char *)listed.data;
	for (unsigned long tid; (tid = strtoul(at, &at, 10));)
		(void)idmap_put(&known, tid, 0);
	vec_each(tid, threads) {
		if (idmap_get(&known, *tid) != NO_INDEX)
			continue;
		bytes_printf(&missing, "%u\n", *tid);
		count++;
	}
	if (missing.failed)
		return -ENOMEM;
	r = count ? tracefs_write(group->instance.fd, file, (const char *)missing.data) : 0;
	return r < 0 ? r : count;
}

static int add_threads(const struct trace_group *group, const struct scope *scope, bool with_pids)
{
	thread_ids threads = {0};
	/* With an empty list, ftrace would record every task. No thread has this id. */
	int r = vec_push(&threads, TID_LIMIT) && scope_list_threads(scope, with_pids, &threads)
			? 0
			: -ENOMEM;
	if (r == 0 && group->has_calls)
		r = add_missing(group, "set_ftrace_pid", &threads);
	if (r >= 0)
		r = add_missing(group, "set_event_pid", &threads);
	vec_clear(&threads);
	return r;
}

int trace_scope_apply(const struct trace_group *group, const struct scope *scope, struct error *err)
{
	if (scope_is_machine(scope))
		return 0;
	int r = tracefs_write(group->instance.fd, "trace_options", "event-fork");
	if (r == 0 && group->has_calls)
		r = tracefs_write(group->instance.fd, "trace_options", "function-fork");
	for (int pass = 0; r >= 0 && pass < PASSES_MAX && (r || !pass); pass++)
		r = add_threads(group, scope, true);
	return r < 0 ? fail_code(err, r, "cannot limit ftrace to the scope") : 0;
}

void trace_scope_refresh(const struct trace_group *group, const struct scope *scope)
{
	add_threads(group, scope, false);
}
