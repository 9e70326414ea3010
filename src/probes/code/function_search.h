/* Finds the functions of a program that a name stands for. */
#pragma once

#include "call_places.h"
#include "resolve.h"

/* Overloads, generic functions' instances, and static functions that share a name. */
#define FOUND_FUNCTIONS_MAX 16

/* All zeros is an empty one. Addresses are those that the linker gave. */
struct found_functions {
	struct binary binary;
	struct elf_file debug;
	addresses starts, cold_parts;
	/* Empty unless they are written in Go: where its runtime begins to unwind a goroutine. */
	addresses go_unwinders;
	struct error warning; /* of a cache that was forced; else empty */
};

/*
 * `name` is a symbol, a source name, the end of only one such, or a C++ name with its parameters.
 * The probe cache stands in for missing symbols. Clear `found` also on failure.
 */
int functions_search(const char *binary, const char *name, const struct probe_options *cache,
		     struct found_functions *found, struct error *err);
void found_functions_clear(struct found_functions *found);
