#include "traced_state.h"

#include <linux/sched.h>

static const struct {
	const char *name;
	int growth;
} slab_events[] = {{"kmem:kmalloc", 1},
		   {CACHE_ALLOC_EVENT, 1},
		   {"kmem:kfree", -1},
		   {"kmem:kmem_cache_free", -1}};

static void add_task(struct traced_state *boot, const struct event *event, uint64_t time_ns,
		     bool is_new)
{
	struct trace_text room;
	uint32_t tid = (uint32_t)event_number(event, "pid", event->tid);
	uint32_t parent_pid = event->tid ? idmap_get(&boot->pid_by_tid, event->tid) : 0;
	bool is_thread = event_number(event, "clone_flags", 0) & CLONE_THREAD;
	uint32_t pid = !is_new ? idmap_get(&boot->pid_by_tid, tid) : is_thread ? parent_pid : tid;
	if (!idmap_put(&boot->pid_by_tid, tid, pid))
		boot->records.failed = true;
	_Static_assert(NO_INDEX == ID_UNKNOWN,
		       "a task whose start was overwritten has no known pid");
	bool has_parent = is_new && !is_thread && parent_pid != NO_INDEX;
	struct state_record record = {
		.type = STATE_THREAD,
		.time_ns = time_ns,
		.thread = {.pid = pid,
			   .tid = tid,
			   .parent_pid = has_parent ? parent_pid : 0,
			   .flags = is_new ? THREAD_NEW : 0},
		.text = {event_string(event, is_new ? "comm" : "newcomm", &room)}};
	if (tid)
		state_record_append(&boot->records, &record);
}

void traced_state_add(struct traced_state *boot, const struct event *event, uint64_t time_ns)
{
	const char *name = event->trace.definition->name;
	for (size_t i = 0; i < ARRAY_SIZE(slab_events); i++) {
		if (strcmp(name, slab_events[i].name) == 0) {
			boot->slab_growth += event_number(event, "ptr", 0) > ZERO_SIZE_POINTER
						     ? slab_events[i].growth
						     : 0;
			return;
		}
	}
	struct trace_text room;
	bool is_new = strcmp(name, "task:task_newtask") == 0,
	     is_load = strcmp(name, "module:module_load") == 0;
	if (is_new || strcmp(name, "task:task_rename") == 0)
		add_task(boot, event, time_ns, is_new);
	else if (is_load || strcmp(name, "module:module_free") == 0)
		state_record_append(
			&boot->records,
			&(struct state_record){.type = STATE_MODULE,
					       .time_ns = time_ns,
					       .module = {is_load},
					       .text = {event_string(event, "name", &room)}});
}

void traced_state_clear(struct traced_state *boot)
{
	bytes_clear(&boot->records);
	idmap_clear(&boot->pid_by_tid);
}

bool traced_state_counts_slabs(const struct trace_catalog *catalog)
{
	for (size_t i = 0; i < ARRAY_SIZE(slab_events); i++)
		if (!trace_definition_named(catalog, slab_events[i].name))
			return false;
	return true;
}
