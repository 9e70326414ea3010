#include "boot_drain.h"

#include "page_spool.h"

#include <sys/stat.h>

static void count_built_in(const struct tracing *tracing, const struct ring_view *ring,
			   struct ring_cursor *cursor, struct boot_copy *copy)
{
	uint32_t ids[EVENT_MIGRATION];
	for (unsigned type = 0; type < EVENT_MIGRATION; type++) {
		const struct trace_definition *definition =
			tracing_definition(tracing, event_name(type));
		ids[type] = definition ? definition->id : NO_INDEX;
	}
	for (struct page page; ring_follow(ring, cursor, &page, 1);) {
		struct record_walk walk = page_records(&page);
		for (struct record record = {0}; record_next(&walk, &record) > 0;) {
			if (record.time && (!copy->first_ns || record.time < copy->first_ns))
				copy->first_ns = record.time;
			for (unsigned type = 0; type < EVENT_MIGRATION; type++)
				copy->cpus[ring->writer].built_in[type] += record.type == ids[type];
		}
	}
}

static int drain_cpu(struct boot_copy *copy, const struct source_setup *sources,
		     const struct ring_identity *identity, struct snapshot_writer *file)
{
	/* A worker may not mount tracefs, so it uses the recorder's descriptor. */
	int root_fd = sources->tracing->root_fd;
	struct buffer_stats stats;
	if (tracefs_stats(root_fd, identity->writer, &stats) < 0 || !stats.entries)
		return 0;
	AUTO_FREE struct page_spool *spool = page_spool_new(identity);
	if (!spool)
		return -ENOMEM;
	AUTO_VALUE(trace_pipe_close)
	struct trace_pipe pipe = {.instance_fd = root_fd,
				  .cpu = identity->writer,
				  .pages = spool->pages,
				  .page_count = SPOOL_PAGES,
				  .totals = &spool->totals,
				  .marker = &sources->boot->marker};
	struct ring_cursor counted = {0};
	int r = trace_pipe_open(&pipe);
	while (r == 0 && trace_pipe_read(&pipe)) {
		struct ring_view ring =
			ring_head_view(&spool->totals.head, spool->pages, SPOOL_PAGES);
		count_built_in(sources->tracing, &ring, &counted, copy);
		r = page_spool_write(spool, file, false);
	}
	copy->cpus[identity->writer].marker_ns = pipe.marker_ns;
	/* Somebody else may have read some. */
	copy->unaccounted += stats.dropped + stats.read + stats.entries -
			     LESSER(stats.entries, spool->totals.entries);
	return r < 0 ? r : page_spool_write(spool, file, true);
}

int boot_drain(struct boot_copy *copy, const struct capture_snapshot *snapshot, struct error *err)
{
	const struct source_setup *sources = capture_sources(snapshot->capture);
	struct stat status;
	if (fstat(copy->fd, &status) == 0 && status.st_size)
		return 0;
	AUTO(snapshot_writer_free) struct snapshot_writer *file = NULL;
	struct ring_identity identity = snapshot->contents.identity;
	AUTO_VALUE(bytes_clear) struct bytes definitions = {0};
	tracing_define_some(sources->tracing, sources->plan, true, &definitions);
	int r = snapshot_writer_new(copy->fd, &file);
	if (r == 0)
		r = snapshot_write_records(file, CHUNK_STATE, &identity, &definitions);
	identity.stream = STREAM_TRACE;
	/* With this id, a recovery from a memory dump takes these pages for no recording. */
	identity.ring_id = 0;
	for (identity.writer = 0; r == 0 && identity.writer < sources->boot->cpus.count;
	     identity.writer++)
		r = drain_cpu(copy, sources, &identity, file);
	if (r == 0)
		r = snapshot_writer_finish(file);
	boot_buffer_release(sources->boot, sources->tracing->root_fd);
	return r < 0 ? fail_code(err, r, "cannot read the boot's buffer") : 0;
}
