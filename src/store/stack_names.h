/* Names the frames of a snapshot's stacks, in a worker of its own that may hang or crash. */
#pragma once

#include "raw_stacks.h"
#include "symbolize.h"
#include "worker.h"

/* All zeros is an empty one. */
struct stack_names {
	struct wanted wanted;
	struct raw_stacks raw; /* the caller adds to these; they are unwound first */

	uint64_t last_address;
	struct idmap pids;		      /* of the processes that have stacks */
	const struct symbol_sources *sources; /* NULL until a look-up starts */
	const struct state *state;
	struct worker worker;
	int output_fd;
	uint64_t deadline_ns;
};

/* Applies page_scrub() to copied pages, and notes the frames that are left. */
int stack_names_collect(struct stack_names *names, const struct state *state, struct page *pages,
			size_t count);
/* The same for the record of a thread's stack. False when memory ran out. */
bool stack_names_collect_record(struct stack_names *names, const struct state *state,
				const struct state_record *record);
/* The same for one address in the kernel's code. False when memory ran out. */
bool stack_names_want_kernel(struct stack_names *names, const struct state *state, uint64_t address,
			     uint64_t time_ns);
/* The same for the rows of the profiles, in a record string. */
int stack_names_collect_rows(struct stack_names *names, const struct state *state,
			     const struct bytes *records);
/* Starts the look-up. Borrows both arguments until the end. */
int stack_names_start(struct stack_names *names, const struct symbol_sources *sources,
		      const struct state *state);
/* Waits within a time limit, and appends what was found to a record string. */
void stack_names_finish(struct stack_names *names, struct bytes *records);
/* Makes it ready for another look-up, which leaves out the addresses that it has had. */
void stack_names_renew(struct stack_names *names);
void stack_names_clear(struct stack_names *names);
