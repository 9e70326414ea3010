/*
 * Finds the instructions at which probes see a function's calls begin and end, so that no return
 * probe is needed. Addresses are those that the linker gave.
 */
#pragma once

#include "fail.h"
#include "function_code.h"

/* A probe lies at most this far past the place that it stands for. */
#define PROBE_DISTANCE_MAX 64

typedef VEC(uint64_t) addresses;

/* Accepts NULL. */
bool addresses_have(const addresses *list, uint64_t address);

/* All zeros is an empty one. */
struct call_places {
	uint64_t entry;	   /* the stack is still as the call left it */
	addresses returns; /* the function's own, and those of its cold parts */
	addresses
		restarts; /* jumps to a copy, or back to the entry as after Go has grown a stack */
	/* It may end in other code, as by a tail call. Only a probe in its caller sees that end. */
	bool ends_elsewhere;
	bool calls_others, calls_by_pointer;
};

struct callee {
	const struct elf_file *file, *debug;
	uint64_t address;
	/* Each may be NULL: its cold parts that have symbols, and the functions that count as it.
	 */
	const addresses *cold_parts, *copies;
	bool is_go;
};

/* -EOPNOTSUPP if no probe can be set near its start. Clear `places` also then. */
int call_places_find(const struct callee *callee, struct call_places *places);
void call_places_clear(struct call_places *places);

/* Where a probe sees a return to this address. 0 unless it is proved to follow a call. */
uint64_t return_site_place(const struct elf_file *file, const struct elf_file *debug,
			   uint64_t return_address);
/* Appends the return addresses of up to `most` of what look like the file's calls of a function. */
bool return_sites_find(const struct elf_file *file, uint64_t function, size_t most,
		       addresses *found);
