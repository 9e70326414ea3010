/* A recording's facts and state, from its found pages. */
#pragma once

#include "facts.h"
#include "page_collection.h"

/* The pages of the newest version that is whole, or else of the newest. */
struct found found_fact(struct found recording, enum fact_kind kind);
/* Appends its bytes. */
void found_fact_bytes(struct found recording, enum fact_kind kind, struct bytes *data);

struct found_state {
	uint64_t settled_ns; /* up to which its recorder had heard of everything */
	uint64_t missing_pages;
	bool is_there;
};

/* Appends the newest copy of the state to a record string. */
struct found_state found_state_read(struct found recording, struct bytes *records);
/*
 * Appends the tasks and names that the kernel noted from `settled_ns` to `until_ns`, and a gap for
 * the time of which it has kept none. Returns whether there is such a gap.
 */
bool found_names_read(struct found recording, uint64_t settled_ns, uint64_t until_ns,
		      struct bytes *records);
