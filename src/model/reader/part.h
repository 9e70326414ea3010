/* The files that make up one recording: a single one, or those of one run in a folder. */
#pragma once

#include "snapshot_file.h"
#include "state.h"
#include "summary.h"

#define SNAPSHOT_SUFFIX ".lbk"
/* Of a segment that is being written, or whose writer could not finish it. */
#define UNFINISHED_SUFFIX ".lbk.part"

/* For the state and symbols of all the files that are loaded at once. */
#define LOADED_STATES_MAX_BYTES (512 * MIB)

struct extent {
	uint64_t start_ns, end_ns;
	uint64_t file_bytes;
	uint32_t format_version; /* the highest, of several files */
};

struct part {
	char *path;
	struct bytes summary_pairs;
	struct summary summary; /* all zeros if the file has lost it */
	struct extent extent;
	uint64_t listed_events;
	uint64_t state_bytes; /* of its records, once it has been loaded */
	struct damage damage; /* as of its closing */

	/* While it is loaded. */
	struct snapshot_file *file;
	struct state *state;
	VEC(const struct chunk_header *) chunks; /* of events, by the time of their first */
};

/* A program may set this, to append the names that a file lacks as that is loaded. */
extern void (*part_find_names)(const struct state *state, struct bytes *records);

/* Reads the index and the summary, which is the first step of part_load(). */
int part_open(struct part *part, struct error *err);
/* A damaged file loads if any part of it is intact. */
int part_load(struct part *part, struct error *err);
/* Appends the record string of an open one: its state and its symbols. */
int part_records(const struct part *part, struct bytes *records, struct error *err);
/* Keeps the summary, the extent and the damage. */
void part_unload(struct part *part);
const struct damage *part_damage(const struct part *part);

/* All zeros is an empty one. */
struct parts {
	VEC(struct part *) all; /* by the time of their first event */
	struct part *main; /* the newest snapshot or, with none, segment. It alone is loaded. */
	bool is_folder;
	size_t of_other_runs;
	struct damage unopened;
};

/* Of the runs in a folder, takes that which has the newest file. */
int parts_open(const char *path, struct parts *parts, struct error *err);
void parts_clear(struct parts *parts);

/* Whether a folder's reader takes a file of this name. */
bool is_recording_name(const char *name);
/* Refuses more than a reader of a folder may hold in memory. */
int folder_check_size(const char *folder, size_t files, uint64_t summary_bytes, struct error *err);
/* Adds up counts, and keeps the first cause. */
void damage_add(struct damage *sum, const struct damage *more);
