/* Sets and removes probes, through ftrace's kprobe_events and uprobe_events. */
#pragma once

#include "probe_plan.h"
#include "tracefs.h"

/* The fields that hold the pointers on the way to an argument, by its index and the step. */
#define POINTER_FIELD "__via%zu_%u"

/* Sets one place under the name that the cache gives it. It stays until somebody removes it. */
int probe_add(int root_fd, const struct resolved *resolved, const struct probe *probe,
	      struct error *err);

/* Sets an event for as long as the instance exists. If only some of its places are refused, it
 * succeeds, and says why in `refusal`. */
int probe_add_for(int root_fd, const struct instance *instance, struct planned_probe *planned,
		  struct error *refusal, struct error *err);

struct set_probe {
	struct probe_name group, event;
	bool is_user;
	const char *place; /* and the rest of its line */
};

/* Calls `visit` for each place of each probe that is set, whoever has set it. */
void probes_each(int root_fd, void (*visit)(void *context, const struct set_probe *probe),
		 void *context);
/* With all its places. -EBUSY while it is recorded. */
int probe_remove(int root_fd, const struct set_probe *probe);

/* A new group for a recorder's probes, which lasts as long as the calling process. */
struct probe_name probe_group_of_process(void);
/* Whether a group, or "GROUP:EVENT", is some recorder's own. */
bool is_recorders_probe(const char *name);
/* Removes the recorders' probes whose instances or processes are gone. Returns their count. */
size_t probes_sweep(int root_fd);
