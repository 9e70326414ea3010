/* The probes that a name stands for in one build's cache, ready for the kernel. */
#pragma once

#include "cache_text.h"
#include "kernel_symbols.h"

struct probe {
	struct probe_name group, name;
	/* The same as the name, unless an earlier place has other arguments: "NAME__2". */
	struct probe_name event;
	bool is_return, is_marker;
	bool is_first;		  /* of its event's places */
	char *place;		  /* without a file's path */
	char *arguments, *absent; /* each after a space */
};

/* All zeros is an empty one. */
struct probe_set {
	VEC(struct probe) all;
	char module[MODULE_NAME_BYTES];
	uint64_t bytes;
};

struct probe_choice {
	struct probe_name group, event; /* patterns; the group may be empty */
	bool with_returns;		/* for a wildcard too */
};

/* Appends those that match. A wildcard leaves return probes out, unless it ends as their names do.
 */
int probe_set_select(struct probe_set *set, const char *text, const struct probe_choice *choice,
		     struct error *err);
void probe_set_clear(struct probe_set *set);

/* Appends its line for kprobe_events, or with a path for uprobe_events. `group` may be NULL, for
 * its own. */
void probe_write(const struct probe *probe, const char *group, const char *path,
		 struct bytes *line);

/* One of a probe's arguments. */
struct fetched {
	struct words name, fetch, type;
	unsigned pointers; /* followed to fetch it, apart from the stack pointer */
};
bool fetched_next(const char **arguments, struct fetched *ret);
