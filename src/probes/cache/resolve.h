/* From a probe's name to its lines, and the check that they are for the build that is here. */
#pragma once

#include "binary.h"
#include "probe_set.h"
#include "trace_layout.h"

/* Each value lets the probe_check of the same number pass. */
enum probe_force { FORCE_NOTHING, FORCE_NO_ID, FORCE_MISMATCH };

struct probe_options {
	const char *cache_dir; /* NULL for ~/.debug */
	enum probe_force force;
};

/* "[$|%][BUILD-ID:][GROUP:]NAME[%return][@BINARY]" */
struct probe_request {
	struct build_id id;
	struct probe_choice choice;
	const char *binary; /* may be NULL */
	const char *typed;
};

/* Borrows the text. */
int probe_request_parse(const char *text, struct probe_request *ret, struct error *err);

enum probe_use {
	USE_RECORDING, /* on this machine; without a binary, it is the kernel's */
	USE_HERE,
	USE_SHOWN,     /* as USE_HERE, but unchecked if the build is named by its id */
	USE_ELSEWHERE, /* for another machine, which does the check */
};

/* All zeros is an empty one. */
struct resolved {
	struct build build;
	struct probe_set set;
	enum probe_check check;
	struct binary binary; /* the program that was checked */
	struct error warning; /* of what was forced; else empty */
};

/* -ENOENT if no cache has the name, -ESTALE if the check fails, and -EOPNOTSUPP for a return probe
 * that is known to be unsafe. Clear it also then. */
int probe_resolve(const struct probe_request *typed, const struct probe_options *options,
		  enum probe_use use, struct resolved *resolved, struct error *err);
void resolved_clear(struct resolved *resolved);
/* The program's path, "[kernel]", or like "[ext4]". */
struct line_path resolved_target(const struct resolved *resolved);

#define FORCED_TEXT "probes were FORCED, and their events may be wrong"
