/* Finds the cached builds that a user names, and the programs of an archive on this machine. */
#pragma once

#include "archive.h"
#include "name_table.h"

/* The cached build for a binary, a build-id, or the start of one. */
int find_named_build(const struct probe_store *store, const char *name, struct build *ret,
		     struct error *err);
/* Adds its id, or for a recording those that it has seen. Sets `note` if some are not cached. */
int choose_named_builds(const struct probe_store *store, const char *name, struct name_table *ids,
			struct error *note, struct error *err);
int choose_all_builds(const struct probe_store *store, struct name_table *ids, struct error *err);

/*
 * Gives a program the path that it has on this machine, since perf goes by the path. `hint` is a
 * file or a folder to try first, or NULL. Returns whether the program was found there.
 */
bool locate_archived(const struct archived *archived, const char *hint, struct build *ret);
/* Fails unless the hint leads to one of the archive's programs. */
int check_archive_hint(const struct archive *archive, const char *hint, struct error *err);
