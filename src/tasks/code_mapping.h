/* An executable mapping, as the kernel or /proc reports it, on its way into state records. */
#pragma once

#include "state_record.h"

struct code_mapping {
	uint64_t time_ns;
	uint32_t pid;
	uint64_t start, bytes, offset;
	struct file_identity identity; /* all but its id */
	uint64_t inode_generation;
	const char *path;
};

/*
 * Makes the record that defines the file, and the one that maps it; their text is borrowed.
 * Equal files get equal ids, which nobody can foresee without `secret`. False for anonymous memory,
 * which has no file record.
 */
bool code_mapping_records(const struct code_mapping *mapping, uint64_t secret,
			  struct state_record *file, struct state_record *mapped);
