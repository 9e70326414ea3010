#include "segment.h"

#include "clocks.h"
#include "state_squash.h"

static int write_records(struct segment *segment, enum chunk_type type, const struct bytes *records)
{
	if (records->failed)
		return -ENOMEM;
	return records->size ? snapshot_write_records(segment->writer, type,
						      &segment->setup->identity, records)
			     : 0;
}

static int flush(struct segment *segment)
{
	int64_t bytes = snapshot_writer_flush(segment->writer);
	if (bytes >= 0)
		segment->bytes = (uint64_t)bytes;
	return (int)LESSER(bytes, 0);
}

static int write_summary(struct segment *segment, uint64_t end_ns)
{
	segment->summary.end_ns = end_ns;
	segment->summary.end_wall_ns = clock_ns(CLOCK_REALTIME) - (monotonic_ns() - end_ns);
	AUTO_VALUE(bytes_clear) struct bytes pairs = {0};
	summary_encode(&segment->summary, &pairs);
	return snapshot_write_summary(segment->writer, &pairs);
}

static bool read_log(struct segment *segment, struct bytes *records)
{
	const struct state_pages *log = &segment->setup->state_pages;
	return state_log_follow(log->pages, log->count, &segment->cursor, records);
}

static int take_base_state(struct segment *segment, uint64_t from_ns)
{
	AUTO_VALUE(bytes_clear) struct bytes log = {0};
	AUTO(state_free) struct state *state = NULL;
	read_log(segment, &log);
	bool with_mappings = segment->setup->with_mappings;
	int r = state_load(&log, UINT64_MAX, &state, NULL);
	if (r == 0)
		r = state_squash(state,
				 &(struct squash_request){
					 .needed_from_ns = from_ns,
					 .mappings_of = with_mappings ? NULL : &(struct idmap){0}},
				 &segment->records, NULL);
	/* The log defines each file only once, so even those that nothing maps now are kept. */
	const struct mapped_file *file;
	for (size_t i = 0; r == 0 && with_mappings && (file = state_file_at(state, i)); i++)
		state_record_append(&segment->records,
				    &(struct state_record){.type = STATE_FILE,
							   .time_ns = file->seen_ns,
							   .file = file->identity,
							   .text = {file->path}});
	bytes_append(&segment->records, segment->setup->definitions->data,
		     segment->setup->definitions->size);
	if (r == 0)
		r = write_records(segment, CHUNK_STATE, &segment->records);
	if (!segment->setup->needs_state)
		bytes_clear(&segment->records);
	return r;
}

int segment_open(struct segment *segment, const struct segment_setup *setup, uint64_t ordinal,
		 uint64_t from_ns, uint64_t whole_from_ns, struct error *err)
{
	*segment = (struct segment){
		.setup = setup, .summary = *setup->summary, .opened_ns = monotonic_ns()};
	struct summary *summary = &segment->summary;
	summary->reason = summary->trigger = "stream";
	summary->segment = ordinal;
	summary->unfinished = true;
	/* The summary dates from when the streamer started. */
	summary->skipped = (struct skipped_runs){0};
	summary->complete_from_ns = GREATER(whole_from_ns, summary->started_ns);
	for (unsigned stream = 0; stream < STREAM_END; stream++)
		summary->streams[stream] = (struct stream_summary){
			.rings = summary->streamed >> stream & (stream != STREAM_SPANS),
			.complete_from_ns = summary->complete_from_ns};

	int r = segment_file_open(setup->dir, clock_ns(CLOCK_REALTIME), &segment->file, err);
	if (r < 0)
		return r;
	r = snapshot_writer_new(segment->file.fd, &segment->writer);
	if (r == 0)
		r = write_summary(segment, segment->opened_ns);
	if (r == 0)
		r = take_base_state(segment, from_ns);
	if (r == 0)
		r = flush(segment);
	segment->base_bytes = segment->bytes;
	return r < 0 ? fail_code(err, r, "cannot write a segment in %s", setup->dir) : 0;
}

int segment_name(struct segment *segment)
{
	if (!segment->names.wanted.addresses.count)
		return 0;
	struct symbol_sources sources = segment->setup->symbols(segment->setup->context);
	AUTO_VALUE(bytes_clear) struct bytes symbols = {0};
	int r = stack_names_start(&segment->names, &sources, segment->state);
	stack_names_finish(&segment->names, &symbols);
	stack_names_renew(&segment->names);
	if (r == 0)
		r = write_records(segment, CHUNK_SYMBOLS, &symbols);
	return r < 0 ? r : flush(segment);
}

int segment_follow_state(struct segment *segment)
{
	AUTO_VALUE(bytes_clear) struct bytes log = {0};
	AUTO_VALUE(bytes_clear) struct bytes wanted = {0};
	if (read_log(segment, &log))
		return -ESTALE;
	bool has_module = false;
	struct cursor cursor = cursor_over(log.data, log.size);
	for (struct state_record record; state_record_next(&cursor, &record) > 0;) {
		if (segment->setup->with_mappings ||
		    (record.type != STATE_SPACE && record.type != STATE_MAPPING &&
		     record.type != STATE_FILE))
			state_record_append(&wanted, &record);
		has_module |= record.type == STATE_MODULE;
	}
	if (!wanted.size)
		return log.failed ? -ENOMEM : 0;
	/* The addresses that wait for names point into the state as it was. */
	int r = segment_name(segment);
	if (has_module)
		idmap_clear(&segment->names.wanted.seen);
	state_free(TAKE(segment->state));
	if (segment->setup->needs_state)
		bytes_append(&segment->records, wanted.data, wanted.size);
	return r < 0 ? r : write_records(segment, CHUNK_STATE, &wanted);
}

const struct state *segment_state(struct segment *segment)
{
	struct bytes copy = {0};
	if (!segment->state) {
		bytes_append(&copy, segment->records.data, segment->records.size);
		state_load(&copy, UINT64_MAX, &segment->state, NULL);
	}
	return segment->state;
}

/* Collecting scrubs the pages that have user stacks, so those are packed anew. */
static int write_named(struct segment *segment, const struct page_batch *batch, const void *packed)
{
	static struct page pages[BATCH_PAGES];
	size_t count = batch->chunk.raw_bytes / PAGE_BYTES;
	if (count > BATCH_PAGES || !segment_state(segment) ||
	    !chunk_unpack(&segment->unpacker, &batch->chunk, packed, pages))
		return -ENOMEM;
	int r = stack_names_collect(&segment->names, segment->state, pages, count);
	if (r < 0)
		return r;
	return batch->has_user_stacks
		       ? snapshot_write_pages(segment->writer, pages, count)
		       : snapshot_write_packed(segment->writer, &batch->chunk, packed);
}

int segment_add(struct segment *segment, const struct page_batch *batch, const void *packed)
{
	int r = batch->has_code ? write_named(segment, batch, packed)
				: snapshot_write_packed(segment->writer, &batch->chunk, packed);
	if (r == 0)
		r = flush(segment);
	if (r < 0)
		return r;
	struct stream_summary *stream = &segment->summary.streams[batch->chunk.stream];
	stream->rings = 1;
	stream->events += batch->chunk.events;
	stream->ring_bytes += batch->chunk.raw_bytes;
	return 0;
}

int segment_define(struct segment *segment, const struct bytes *records)
{
	AUTO_VALUE(bytes_clear) struct bytes new = {0};
	struct cursor cursor = cursor_over(records->data, records->size);
	for (struct state_record record; state_record_next(&cursor, &record) > 0;) {
		/* The counts are of the ring, not of this file. */
		if (record.type == STATE_PROGRAM)
			record.program.events = record.program.overwritten = record.program.lost =
				0;
		size_t before = new.size;
		state_record_append(&new, &record);
		if (!new.failed && !idmap_mark(&segment->defined,
					       hash_bytes(segment->summary.run_id,
							  new.data + before, new.size - before)))
			new.size = before;
	}
	return write_records(segment, CHUNK_SYMBOLS, &new);
}

int segment_finish(struct segment *segment, uint64_t end_ns)
{
	segment->summary.unfinished = false;
	int r = segment_name(segment);
	if (r == 0)
		r = write_summary(segment, end_ns);
	if (r == 0)
		r = snapshot_writer_finish(segment->writer);
	if (r == 0)
		r = flush(segment);
	return r < 0 ? r : segment_file_finish(&segment->file);
}

void segment_close(struct segment *segment)
{
	struct draft *file = &segment->file;
	if (file->dir && segment->summary.unfinished && !summary_total(&segment->summary).events)
		unlinkat(file->dir_fd, file->name, 0);
	/* After a failure, a last summary may stand where the file has no end. */
	else if (file->dir && segment->writer)
		(void)!ftruncate(file->fd, (off_t)segment->bytes);
	draft_close(file);
	snapshot_writer_free(segment->writer);
	stack_names_clear(&segment->names);
	state_free(segment->state);
	bytes_clear(&segment->records);
	idmap_clear(&segment->defined);
	chunk_packer_clear(&segment->unpacker);
	*segment = (struct segment){0};
}
