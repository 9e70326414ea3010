/* Moves one CPU's events from an ftrace buffer into a ring of ours. Reading consumes them. */
#pragma once

#include "stack_joiner.h"

/* What outlives the process that reads. */
struct pipe_totals {
	struct ring_head head;
	uint64_t entries, overrun; /* of the kernel's, as far as they are accounted for */
	uint64_t dropped; /* entries that it could not store at all, as of the last snapshot */
	struct ring_cursor streamed;
};

/* An event that was written to two buffers at once, to cut both at. */
struct cut_marker {
	uint16_t id, offset;
	uint32_t token; /* its field holds this, and in the trials before it one less */
	bool keeps_before;
};

/* Set the members above the blank line, and zero the rest. */
struct trace_pipe {
	int instance_fd;
	uint32_t cpu;
	struct page *pages;
	uint32_t page_count;
	struct pipe_totals *totals;
	const struct stack_layout *stacks; /* NULL if the buffer has none */
	const struct cut_marker *marker;   /* NULL for no cut */
	bool is_streamed; /* then an overrun is a loss; else the older history is overwritten */
	bool is_of_earlier_boot; /* then the kernel has dropped its damaged pages, uncounted */

	int fd;
	bool is_open;
	struct ring_writer writer;
	struct stack_joiner *joiner;
	bool counts_are_ahead;
	uint64_t last_ns, marker_ns;
};

int trace_pipe_open(struct trace_pipe *pipe);
/* Writes what it has held back. Accepts one that is not open. */
void trace_pipe_close(struct trace_pipe *pipe);
/* Moves one of the kernel's pages. False if the buffer is empty. */
bool trace_pipe_read(struct trace_pipe *pipe);
/* Stops waiting for the stacks of events from before a time. */
void trace_pipe_settle(struct trace_pipe *pipe, uint64_t before_ns);
