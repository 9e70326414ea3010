#include "known_tasks.h"

/* A thread that renames itself all the time must not make each look-up a long search. */
#define STEPS_BACK_MAX 64
#define OWN_NAME "lookback"

static bool meet(struct known_tasks *tasks, const struct event *event, uint32_t tid,
		 const struct thread *thread)
{
	uint32_t index = idmap_get(&tasks->latest_by_tid, tid);
	const struct known_task *latest = vec_at(&tasks->all, index);
	if (!tid || tid == ID_UNKNOWN || (latest && !thread))
		return true;
	struct recorded_cgroup cgroup =
		state_cgroup(event->state, thread ? thread->pid : ID_UNKNOWN, event->time_ns);
	bool is_same = latest && latest->pid == thread->pid &&
		       (!thread->named || strcmp(latest->name, thread->name) == 0);
	if (is_same &&
	    (!cgroup.path || strcmp(cgroup.path, known_task_cgroup(tasks, latest).path ?: "") == 0))
		return true;
	struct known_task task = {.pid = thread ? thread->pid : ID_UNKNOWN,
				  .tid = tid,
				  .from_ns = thread ? thread->period.from_ns : 0,
				  .earlier = index};
	const struct thread *main =
		thread ? state_thread(event->state, thread->pid, event->time_ns) : NULL;
	if (thread && thread->named)
		memcpy(task.name, thread->name, sizeof(task.name));
	if (main && main->named)
		memcpy(task.process, main->name, sizeof(task.process));
	/* Its process has moved, which only the entry of the first thread shows. */
	if (is_same && main)
		task.from_ns = GREATER(task.from_ns, main->period.from_ns);
	task.inner_pid = main ? main->inner_tid : 0;
	task.path = name_table_add(&tasks->texts, cgroup.path ?: "");
	task.found = name_table_add(&tasks->texts, cgroup.found ?: "");
	return task.path != NO_INDEX && task.found != NO_INDEX &&
	       idmap_push(&tasks->latest_by_tid, tid, &tasks->all, task);
}

bool known_tasks_add(struct known_tasks *tasks, const struct event *event)
{
	if (event->type == EVENT_LATENCY + LATENCY_REQUEST) {
		uint32_t tid = event_request(event).detail.reader_tid;
		if (!meet(tasks, event, tid, state_thread(event->state, tid, event->time_ns)))
			return false;
	}
	return meet(tasks, event, event->tid, event->thread) &&
	       (!event_has_other(event) ||
		meet(tasks, event, event->other_tid, event->other_thread));
}

const struct known_task *known_task_at(const struct known_tasks *tasks, uint32_t tid,
				       uint64_t time_ns)
{
	uint32_t index = idmap_get(&tasks->latest_by_tid, tid);
	const struct known_task *task = vec_at(&tasks->all, index);
	for (size_t step = 0;
	     task && task->from_ns > time_ns && task->earlier != NO_INDEX && step < STEPS_BACK_MAX;
	     step++)
		task = &tasks->all.items[task->earlier];
	return task;
}

struct recorded_cgroup known_task_cgroup(const struct known_tasks *tasks,
					 const struct known_task *task)
{
	return (struct recorded_cgroup){name_table_at(&tasks->texts, task->path),
					name_table_at(&tasks->texts, task->found)};
}

void known_tasks_clear(struct known_tasks *tasks)
{
	name_table_clear(&tasks->texts);
	vec_clear(&tasks->all);
	idmap_clear(&tasks->latest_by_tid);
}

bool is_recorders_name(const char *name)
{
	return strcmp(name, OWN_NAME) == 0 || strncmp(name, OWN_NAME "-", sizeof(OWN_NAME)) == 0;
}
