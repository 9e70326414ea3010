/*
 * Holds on to the programs of containers and chroots. Their paths mean nothing to us, so once the
 * process is gone, a descriptor is the only way to its symbols.
 */
#pragma once

#include "symbolize.h"

/* All zeros is an empty one. */
struct held_files {
	VEC(struct held_file) files;
	VEC(struct holder {
		uint32_t pid;
		uint64_t alive_ns;
	}) holders; /* one for each file */
	struct idmap by_id;
	struct holder native; /* the last that had our root. It may enter a container later */
};

/* Given a mapping and its path, takes a descriptor if the process has its own root. Never waits. */
void held_files_note(struct held_files *held, const struct state_record *record, const char *path);
/* Lets go of the files whose processes ended a while ago. */
void held_files_expire(struct held_files *held);
void held_files_clear(struct held_files *held);
