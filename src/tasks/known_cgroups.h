/* The cgroups that processes have been seen in. A worker looks for the names of their containers.
 */
#pragma once

#include "idmap.h"
#include "state_record.h"
#include "worker.h"

#define cgroup_id_of(path) hash_text(0, path)

struct known_cgroup {
	uint64_t id;
	char *path, *found; /* as in struct recorded_cgroup */
	bool is_wanted;
	unsigned searches_left;
	uint64_t search_ns;  /* when the next is due */
	uint64_t defined_in; /* the number of the batch of records that last had it */
};

/* Start with the first four members. */
struct known_cgroups {
	const char *wanted; /* the name of --container, or NULL */
	struct loop *loop;
	loop_callback on_found; /* then call known_cgroups_update() */
	void *context;
	VEC(struct known_cgroup) all;
	struct idmap by_id;
	uint64_t batch, next_search_ns, search_began_ns;
	struct worker searcher;
};

struct membership {
	uint32_t pid;
	const char *path;
	uint64_t time_ns;
	bool was_seen; /* as in the record */
};

/* Appends the records that put a process into the cgroup. Returns whether that is a wanted one. */
bool known_cgroups_enter(struct known_cgroups *known, struct membership membership,
			 struct bytes *records);
/* Ends a batch: appends the names that have been found, and starts any search that is due. Returns
 * whether a cgroup has turned out to be a wanted one. */
bool known_cgroups_update(struct known_cgroups *known, struct bytes *records);
void known_cgroups_clear(struct known_cgroups *known);
