/* Works out a build's probes, as the text of perf's file `probes`. It needs no privilege. */
#pragma once

#include "binary.h"
#include "definition.h"
#include "vec.h"

/* The caller fills in the members down to `strings`, and cache_build() the rest. */
struct caching {
	const struct binary *binary;
	const char *debuginfo; /* a file or a folder; may be NULL */
	const struct probe_definition *definitions;
	size_t definition_count;
	bool strings;

	struct bytes text;	       /* ends with a NUL */
	char debuginfo_path[PATH_MAX]; /* empty if there was none; `no_debuginfo` says why */
	struct error no_debuginfo;
	uint64_t functions, markers, probes;
	uint64_t without_dwarf;	    /* functions that therefore have no arguments */
	uint64_t arguments, absent; /* `arguments` includes the absent ones */
	uint64_t also_inlined;	    /* functions whose inlined calls fire no probe */

	VEC(struct skipped { char *function, *reason; }) skipped;
	VEC(char *) inlined; /* functions that are inlined everywhere, and so have no code */
};

/* Fails if a definition without a wildcard yields nothing, or all of them together do. */
int cache_build(struct caching *caching, struct error *err);
void caching_clear(struct caching *caching);
