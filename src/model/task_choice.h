/* Which tasks a reader's --pid and --container have chosen. */
#pragma once

#include "event.h"
#include "idmap.h"

/* With no ids and no container, all are chosen. */
struct task_choice {
	const uint32_t *ids; /* of processes or threads */
	size_t id_count;
	const char *container; /* see place_is_called() */
	/* With a container: the processes that were found in it. A later file may not know them. */
	struct idmap *contained;
};

static inline bool choice_has_all(const struct task_choice *choice)
{
	return !choice->id_count && !choice->container;
}

/* A process counts if it was ever in the container. `state` may be NULL. */
bool choice_has_task(const struct task_choice *choice, const struct state *state, uint32_t pid,
		     uint32_t tid);
/* Also the wake-ups of such a task, and the switches to it. */
bool choice_has_event(const struct task_choice *choice, const struct event *event);
