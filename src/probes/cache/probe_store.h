/* perf's store of builds. lookback uses each build's file `probes`, and leaves the rest alone. */
#pragma once

#include "build.h"
#include "fail.h"
#include "units.h"
#include "vec.h"

#define CACHE_MAX_BYTES (256 * MIB)

/* All zeros is a closed one. */
struct probe_store {
	char *path;
	int fd; /* negative if there is no such folder */
};

/* With NULL it is ~/.debug. Under root, whatever others can write is refused, here and below. */
int probe_store_open(const char *dir, bool makes, struct probe_store *store, struct error *err);
void probe_store_close(struct probe_store *store);

/* False if it has no probes for that id. */
bool probe_store_find(const struct probe_store *store, const struct build_id *id,
		      struct build *ret);

typedef VEC(struct stored_build {
	char *id, *path;
	uint64_t written_ns;
}) stored_builds;

/* All that have probes, the newest first. False when memory ran out. */
bool probe_store_list(const struct probe_store *store, stored_builds *builds);
void stored_builds_clear(stored_builds *builds);
struct build stored_build_whole(const struct stored_build *stored);

/* Appends the build's text, and a NUL. -ENOENT if it has none under that path. */
int probe_store_read(const struct probe_store *store, const struct build *build, struct bytes *text,
		     struct error *err);
/* Merges entries into what it has for that id, which is then found under the build's path. */
int probe_store_add(const struct probe_store *store, const struct build *build, const char *text,
		    struct error *err);
