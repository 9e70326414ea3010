/*
 * Finds the build-ids of files that have just been mapped. The kernel could report them, but would
 * then flag every other tracer's report of that mapping as having one too, and perf aborts on
 * those.
 */
#pragma once

#include "code_mapping.h"
#include "idmap.h"

struct file_version {
	uint64_t device, inode, bytes, changed_ns;
};

/* All zeros is an empty one. */
struct build_ids {
	VEC(struct file_identity) known;
	struct idmap by_version;
	struct idmap devices; /* pairs of device numbers, mapped and from stat(), that match */
	uint64_t spent_until_ns;
	/* By inode. One look at a file serves for every mapping from before it. */
	struct file_look {
		struct file_version version;
		uint64_t time_ns;
	} looks[127];
};

/* Sets the mapping's build-id, if its path still leads to the same, unchanged file. A worker reads
 * each version of a file once, and this waits only briefly for it. */
bool build_ids_find(struct build_ids *ids, struct code_mapping *mapping);
void build_ids_clear(struct build_ids *ids);
