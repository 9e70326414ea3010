/* The tasks that a recording's events have shown so far. They outlive the files that named them. */
#pragma once

#include "event.h"
#include "name_table.h"

/* A thread under one name, and in one cgroup. What is not known is empty, or ID_UNKNOWN. */
struct known_task {
	uint32_t pid, tid;
	char name[TASK_NAME_BYTES], process[TASK_NAME_BYTES];
	uint32_t inner_pid, path, found; /* the last two are its cgroup's, among the texts */
	uint64_t from_ns;		 /* since when it has had that id, name and cgroup */
	uint32_t earlier; /* the index of the one that had its tid before, or NO_INDEX */
};

/* All zeros is an empty one. */
struct known_tasks {
	VEC(struct known_task) all;
	struct idmap latest_by_tid;
	struct name_table texts;
};

/* Takes events in time order. False if memory ran out. */
bool known_tasks_add(struct known_tasks *tasks, const struct event *event);
/* NULL for the idle task, and for an id that no event has had. */
const struct known_task *known_task_at(const struct known_tasks *tasks, uint32_t tid,
				       uint64_t time_ns);
struct recorded_cgroup known_task_cgroup(const struct known_tasks *tasks,
					 const struct known_task *task);
void known_tasks_clear(struct known_tasks *tasks);

/* Whether a process of this name is the recorder or one of its workers. */
bool is_recorders_name(const char *name);
