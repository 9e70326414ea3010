/* Finds the snapshots and the journals' files under the paths that a user has named. */
#pragma once

#include "snapshot_file.h"

/* All zeros is an empty one. */
struct stall_files {
	VEC(char *) journals; /* those of one folder are in the order of their writing */
	VEC(struct found_snapshot {
		char *path;
		uint64_t run; /* stands for its recorder */
		uint64_t end_ns, end_wall_ns;
	}) snapshots;
	struct damage damage; /* what could not be read within a folder */
};

/* Goes into the folders within a folder too, unless `is_flat`, which leaves only its journal. */
int stall_files_find(struct stall_files *files, const char *path, bool is_flat, struct error *err);
void stall_files_clear(struct stall_files *files);

/* The same for all the files and rows of one recorder. Accepts NULL. */
uint64_t run_key(const char *boot_id, uint64_t run_id);
/* Counts a file that could not be read whole. */
void damage_note(struct damage *damage, const struct error *cause);
