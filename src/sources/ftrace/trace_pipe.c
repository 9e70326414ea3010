#include "trace_pipe.h"

#include "formatted.h"
#include "ftrace_page.h"
#include "host_cpu.h"
#include "tracefs.h"

#include <fcntl.h>

int trace_pipe_open(struct trace_pipe *pipe)
{
	pipe->fd =
		openat(pipe->instance_fd, formatted("per_cpu/cpu%u/trace_pipe_raw", pipe->cpu).text,
		       O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (pipe->fd < 0)
		return negative_errno();
	pipe->joiner = pipe->stacks ? stack_joiner_new(pipe->stacks) : NULL;
	if (pipe->stacks && !pipe->joiner) {
		close_fd(&pipe->fd);
		return -ENOMEM;
	}
	pipe->is_open = true;
	pipe->writer = ring_writer_resume(pipe->pages, pipe->page_count, &pipe->totals->head);

	/* An earlier reader may have been killed after taking a page, and before storing it. */
	struct buffer_stats stats;
	pipe->counts_are_ahead = pipe->totals->entries;
	if (pipe->totals->entries && tracefs_stats(pipe->instance_fd, pipe->cpu, &stats) == 0 &&
	    stats.read > pipe->totals->entries) {
		ring_writer_lose(&pipe->writer,
				 (stats.read - pipe->totals->entries) /
					 (pipe->stacks ? ENTRIES_PER_STACKED_EVENT : 1));
		pipe->totals->entries = stats.read;
	}
	return 0;
}

void trace_pipe_settle(struct trace_pipe *pipe, uint64_t before_ns)
{
	if (pipe->joiner)
		stack_joiner_settle(pipe->joiner, &pipe->writer, before_ns);
	ring_writer_commit(&pipe->writer);
}

void trace_pipe_close(struct trace_pipe *pipe)
{
	if (!pipe->is_open)
		return;
	trace_pipe_settle(pipe, UINT64_MAX);
	free(TAKE(pipe->joiner));
	pipe->is_open = false;
	close_fd(&pipe->fd);
}

/*
 * A page says how many entries were overwritten before it only if it has room for the number. The
 * buffer's total stands in, but may include some that the next page will report.
 */
static void account_overrun(struct trace_pipe *pipe, int64_t reported)
{
	uint64_t entries = reported > 0 ? (uint64_t)reported : 0;
	struct buffer_stats stats;
	pipe->counts_are_ahead = reported && (reported < 0 || pipe->counts_are_ahead);
	if (pipe->counts_are_ahead && tracefs_stats(pipe->instance_fd, pipe->cpu, &stats) == 0) {
		/* The kernel empties the buffer when a module whose events it holds is unloaded. */
		if (stats.overrun < pipe->totals->overrun)
			pipe->totals->overrun = 0;
		entries = stats.overrun - pipe->totals->overrun;
	}
	if (!reported)
		return;
	pipe->totals->overrun += entries;
	trace_pipe_settle(pipe, UINT64_MAX);
	uint64_t events = pipe->stacks ? (entries + 1) / ENTRIES_PER_STACKED_EVENT : entries;
	events += pipe->is_of_earlier_boot && !events;
	(pipe->is_streamed ? ring_writer_lose : ring_writer_overwrite)(&pipe->writer, events);
}

/* Whether an entry is on our side of the cut. */
static bool survives_cut(struct trace_pipe *pipe, uint64_t time_ns, struct trace_body entry)
{
	const struct cut_marker *marker = pipe->marker;
	uint32_t token;
	if (entry_id(entry) == marker->id && marker->offset + sizeof(token) <= entry.bytes) {
		memcpy(&token, entry.data + marker->offset, sizeof(token));
		if (token == marker->token)
			pipe->marker_ns = time_ns;
		if (token == marker->token || token == marker->token - 1)
			return false;
	}
	return marker->keeps_before == !pipe->marker_ns;
}

bool trace_pipe_read(struct trace_pipe *pipe)
{
	uint64_t data[MACHINE_PAGE_MAX_BYTES / sizeof(uint64_t)];
	size_t bytes = (size_t)getpagesize();
	struct ftrace_page page;
	if (TEMP_FAILURE_RETRY(read(pipe->fd, data, bytes)) != (ssize_t)bytes ||
	    !ftrace_page_open(data, bytes, &page))
		return false;
	account_overrun(pipe, page.missed);

	uint64_t entries = 0;
	for (struct trace_body entry; ftrace_page_next(&page, &entry);) {
		uint64_t time_ns = page.time_ns;
		entries++;
		pipe->last_ns = time_ns;
		if (entry.bytes < sizeof(struct trace_head) ||
		    (pipe->marker && !survives_cut(pipe, time_ns, entry)))
			continue;
		if (pipe->joiner)
			stack_joiner_add(pipe->joiner, &pipe->writer, time_ns, entry);
		else
			write_entry(&pipe->writer, time_ns, entry, 0);
	}
	ring_writer_commit(&pipe->writer);
	pipe->totals->entries += entries;
	return true;
}
