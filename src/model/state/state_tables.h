/* The inside of `struct state`, shared by the replay, the look-ups and the squash. */
#pragma once

#include "idmap.h"
#include "state.h"

struct mapping {
	uint64_t start, bytes, offset, file_id;
	uint64_t from_ns;
	uint64_t covered_ns; /* when a later mapping hid all of it; else UINT64_MAX */
};

/* Indexes into state->mappings, oldest first. Of those that hold an address, the last wins. */
typedef VEC(uint32_t) mapping_list;

struct space {
	struct id_period period; /* its id is the pid */
	uint64_t ended_ns;
	mapping_list own;
	uint32_t inherited;    /* an index into state->sets, or NO_INDEX */
	uint32_t for_children; /* the set that a child would inherit now, if it has been made */
	bool declared;	       /* by a fork or an exec, rather than by its first mapping */
};

struct state {
	struct bytes records;
	VEC(size_t) unsettled; /* offsets of the records that were not replayed */

	/* Sorted by id, then by time. The maps lead from an id to its last entry. */
	VEC(struct thread) threads;
	VEC(struct space) spaces;
	struct idmap last_thread, last_space;

	VEC(struct mapping) mappings;
	VEC(mapping_list) sets;
	VEC(struct mapped_file) files;
	struct idmap file_by_id;
	VEC(struct stored_cgroup {
		uint64_t id;
		struct recorded_cgroup names;
	}) cgroups; /* a thread has an index plus one */
	struct idmap cgroup_by_id;
	VEC(struct symbol) symbols; /* sorted by file, then by start */
	/* Modules come and go, so one address may have many of these. Sorted by start. */
	VEC(struct symbol) module_symbols;
	uint64_t module_symbol_max_bytes;
	VEC(struct module_change {
		const char *name;
		uint64_t time_ns;
		bool is_loaded;
	}) module_changes; /* by name, then by time */
	VEC(struct stored_location {
		struct location location;
		uint32_t caller,
			depth; /* the caller's index or NO_INDEX, and the number of callers */
	}) locations;
	struct idmap location_by_id, location_by_code; /* the second by a hash of file and offset */
	struct trace_catalog trace_catalog;
	VEC(struct slab_cache) slab_caches;
	VEC(struct program) programs;
	VEC(struct definition) definitions;
	struct idmap program_by_ring, definition_by_id; /* the second by the sum of both ids */
	struct idmap tid_by_inner;			/* by pid << 32 | inner_tid */
	VEC(struct thread_stack) stacks;
	VEC(struct note) notes;
	VEC(struct unnamed_facts) unnamed;
	VEC(struct saved_segment) segments;
	VEC(struct offender) offenders;
	VEC(struct profile_facts) profiles;
	VEC(struct recorded_service) services;

	VEC(struct state_record) gaps, clocks;
	uint64_t resolved_from_ns, dropped;
};

/* From state_replay.c. Applies the state's own records. */
int state_replay(struct state *state, uint64_t settled_ns);

/* From state_modules.c. The first takes a module's change, or one of its symbols. */
bool modules_add(struct state *state, const struct state_record *record);
void modules_finish(struct state *state);
const struct symbol *modules_find_symbol(const struct state *state, uint64_t address,
					 uint64_t time_ns);

/* From state_locations.c. The first takes either type of record. False when memory ran out. */
bool locations_add(struct state *state, const struct state_record *record);
bool locations_finish(struct state *state);

/* From state_notes.c, for qsort(). */
int notes_compare(const void *left, const void *right);
