/* Rewrites state as the fewest records that still answer for the history that survives. */
#pragma once

#include "idmap.h"
#include "state.h"

struct squash_request {
	uint64_t needed_from_ns; /* the time of the oldest event that survives */
	/*
	 * Past this budget the oldest state goes first, then the oldest mappings of live processes,
	 * then live tasks. What is dropped becomes unknown, never wrong. 0 for no budget.
	 */
	size_t max_pages;
	const struct idmap *mappings_of; /* the pids whose mappings are wanted; NULL for all */
	const struct idmap *bpf_starts;	 /* the same for the addresses of BPF programs' functions */
};

/* Appends a record string to `records`. Symbols are left out, but for those of freed code. */
int state_squash(const struct state *state, const struct squash_request *request,
		 struct bytes *records, struct error *err);
