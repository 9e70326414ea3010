/*
 * A smaller snapshot. As with a recorder's scope, chosen processes limit only stacks, programs'
 * events and those of -e: without all of the scheduler's, nothing could be explained.
 */
#include "export.h"
#include "snapshot_writer.h"

#define BATCH_PAGES 32

struct excerpt {
	struct export *export;
	const struct part *part;
	struct snapshot_writer *writer;
	struct summary summary;
	/* For each writer, so that its pages count on without a jump, except where they had one. */
	VEC(uint64_t) dropped;
	struct idmap dropped_by_writer;
	struct bytes raw;
	size_t count; /* of the batch's pages, of which the last may have room */
	uint64_t last_ns;
	bool is_open;
	struct page batch[BATCH_PAGES];
};

static void excerpt_clear(struct excerpt *excerpt)
{
	snapshot_writer_free(excerpt->writer);
	vec_clear(&excerpt->dropped);
	idmap_clear(&excerpt->dropped_by_writer);
	bytes_clear(&excerpt->raw);
}

static void note_failure(struct excerpt *excerpt, int r)
{
	if (r < 0)
		excerpt->export->out->error = r;
}

static bool is_wanted(const struct excerpt *excerpt, const struct page *page, struct record record)
{
	const struct export *export = excerpt->export;
	const struct state *state = excerpt->part->state;
	unsigned stream = page->header.stream;
	if (record.time < export->from_ns || record.time > export->to_ns)
		return false;
	if (choice_has_all(&export->tasks) || stream == STREAM_SCHED)
		return true;
	struct event event;
	struct span_caller caller;
	if (stream == STREAM_APP) {
		const struct program *program = state_program(state, page->header.ring_id);
		return export_has_task(export, program ? program->facts.pid : ID_UNKNOWN,
				       page->header.writer);
	}
	if (record.tag != TAG_SIZED)
		return false;
	if (stream == STREAM_SPANS)
		return cursor_copy(&record.body, &caller, sizeof(caller)) &&
		       export_has_task(export, caller.pid, caller.tid);
	if (stream != STREAM_TRACE)
		return event_decode_sized(page, &record, &event) &&
		       (export_has_task(export, event.stack.pid, event.tid) ||
			(stream == STREAM_LATENCY && !event.stack.user_frames));
	if (!event_decode_trace(page, &record, state_trace_catalog(state), &event))
		return false;
	const struct thread *thread = state_thread(state, event.tid, event.time_ns);
	return export_has_task(export, thread ? thread->pid : ID_UNKNOWN, event.tid);
}

static void write_batch(struct excerpt *excerpt)
{
	note_failure(excerpt,
		     snapshot_write_pages(excerpt->writer, excerpt->batch, excerpt->count));
	excerpt->count = 0;
	excerpt->is_open = false;
}

static void keep(struct excerpt *excerpt, const struct page *from, uint64_t number,
		 const struct record *record)
{
	uint64_t delta_ns = record->time - excerpt->last_ns;
	if (!excerpt->is_open || delta_ns > RECORD_DELTA_MAX ||
	    !page_append_record(&excerpt->batch[excerpt->count - 1], record, delta_ns)) {
		if (excerpt->count == BATCH_PAGES)
			write_batch(excerpt);
		struct page *fresh = &excerpt->batch[excerpt->count++];
		*fresh = (struct page){from->header};
		fresh->header.committed_bytes = 0;
		fresh->header.events_before = number;
		fresh->header.base_time = record->time;
		page_append_record(fresh, record, 0);
		excerpt->is_open = true;
	}
	excerpt->last_ns = record->time;
	excerpt->summary.streams[from->header.stream].events++;
	excerpt->export->events++;
}

static bool cut_page(struct excerpt *excerpt, const struct page *page)
{
	const struct page_header *header = &page->header;
	uint64_t key = hash_words((uint64_t[]){header->ring_id, header->stream, header->writer,
					       header->stream == STREAM_APP ? header->chain : 0},
				  4);
	uint32_t index = idmap_intern(&excerpt->dropped_by_writer, key, &excerpt->dropped, 0);
	if (index == NO_INDEX)
		return false;
	uint64_t *dropped = &excerpt->dropped.items[index], number = header->events_before;
	struct record_walk walk = page_records(page);
	excerpt->is_open = false;
	for (struct record record; record_next(&walk, &record) > 0; number++) {
		if (is_wanted(excerpt, page, record))
			keep(excerpt, page, number - LESSER(*dropped, number), &record);
		else
			++*dropped;
	}
	return true;
}

static int cut_events(struct excerpt *excerpt, struct error *err)
{
	vec_each(entry, &excerpt->part->chunks) {
		const struct chunk_header *chunk = *entry;
		if (chunk->first_ns > excerpt->export->to_ns || excerpt->export->out->error)
			continue;
		int r = snapshot_file_unpack(excerpt->part->file, chunk, &excerpt->raw, err);
		if (r < 0)
			return r;
		for (size_t i = 0; r && i < excerpt->raw.size / PAGE_BYTES; i++) {
			const struct page *page = (const struct page *)excerpt->raw.data + i;
			if (page_is_valid(page) && page->header.stream < STREAM_END &&
			    page->header.writer == chunk->writer && !cut_page(excerpt, page))
				return fail_memory(err);
		}
		write_batch(excerpt);
	}
	return 0;
}

static bool is_record_wanted(const struct export *export, const struct state *state,
			     const struct state_record *record)
{
	if (record->type == STATE_STACK)
		return record->time_ns >= export->from_ns &&
		       (record->stack.since_ns ? record->stack.since_ns : record->time_ns) <=
			       export->to_ns &&
		       export_has_task(export, record->stack.pid, record->stack.tid);
	if (record->type == STATE_AWAITED)
		return record->time_ns >= export->from_ns &&
		       export_has_task(export, record->awaited.pid, record->awaited.tid);
	if (record->type == STATE_NOTE && record->note.kind == NOTE_THREAD_NAME) {
		const struct thread *thread = state_thread(state, record->note.id, record->time_ns);
		return export_has_task(export, thread ? thread->pid : ID_UNKNOWN, record->note.id);
	}
	if (record->type == STATE_SEGMENT)
		return record->time_ns + record->segment.duration_ns >= export->from_ns &&
		       record->time_ns <= export->to_ns;
	return record->type != STATE_OFFENDER || !record->user_frames ||
	       export_has_task(export, record->offender.pid, record->offender.tid);
}

static int cut_state(struct excerpt *excerpt, struct error *err)
{
	AUTO_VALUE(bytes_clear) struct bytes all = {0};
	AUTO_VALUE(bytes_clear) struct bytes kept = {0};
	int r = part_records(excerpt->part, &all, err);
	struct cursor cursor = cursor_over(all.data, all.size);
	for (struct state_record record; r == 0 && state_record_next(&cursor, &record) > 0;)
		if (is_record_wanted(excerpt->export, excerpt->part->state, &record))
			state_record_append(&kept, &record);
	struct ring_identity identity = {.ring_id = 1, .stream = STREAM_STATE};
	if (r == 0 && kept.size)
		note_failure(excerpt, kept.failed
					      ? -ENOMEM
					      : snapshot_write_records(excerpt->writer, CHUNK_STATE,
								       &identity, &kept));
	return r;
}

static void write_summary(struct excerpt *excerpt)
{
	const struct export *export = excerpt->export;
	struct summary *summary = &excerpt->summary;
	uint64_t end_ns =
		LESSER(summary->end_ns ? summary->end_ns : UINT64_MAX, export_end_ns(export));
	bool is_cut = end_ns != summary->end_ns || export->from_ns > excerpt->part->extent.start_ns;
	if (end_ns != summary->end_ns) {
		summary->end_wall_ns = state_wall_ns(excerpt->part->state, end_ns);
		summary->trigger = NULL;
	}
	if (is_cut)
		summary_add_notice(
			summary,
			"this is an excerpt of a longer snapshot, so a stall or its cause may be cut off");
	summary->end_ns = end_ns;
	summary->started_ns = LESSER(GREATER(summary->started_ns, export->from_ns), end_ns);
	summary->complete_from_ns =
		LESSER(GREATER(summary->complete_from_ns, export->from_ns), end_ns);
	if (summary->condensed_from_ns)
		summary->condensed_from_ns = GREATER(summary->condensed_from_ns, export->from_ns);
	struct stall *stall = &summary->stall;
	summary->has_stall &=
		stall->start_ns < end_ns && stall->start_ns + stall->duration_ns > export->from_ns;
	if (summary->has_stall && (stall->start_ns < export->from_ns ||
				   stall->start_ns + stall->duration_ns > export->to_ns))
		error_set(
			&excerpt->export->remark,
			"the excerpt cuts through the stall that triggered it, so its verdict may change");
	/* Beside its source in a folder, it must not seem a part of that run. */
	summary->run_id = random_id();
	summary->segment = summary->unfinished = summary->streamed = 0;
	struct damage damage = reader_damage(export->reader);
	if (damage.places) {
		/* Readers take events that are listed, and not there, for damage. */
		summary->streams[STREAM_SCHED].events +=
			GREATER(reader_unreadable_events(export->reader), 1);
		summary_add_notice(
			summary,
			"this is an excerpt of a damaged file, so events may be missing anywhere");
	}
	if (!choice_has_all(&export->tasks))
		summary_add_notice(
			summary,
			"this is an excerpt, with the stacks and events of chosen processes only");
	AUTO_VALUE(bytes_clear) struct bytes pairs = {0};
	summary_encode(summary, &pairs);
	note_failure(excerpt, snapshot_write_summary(excerpt->writer, &pairs));
}

static int write_excerpt(struct export *export, struct error *err)
{
	const struct parts *parts = reader_parts(export->reader);
	if (parts->all.count > 1)
		return fail(
			err, -EISDIR,
			"an excerpt is cut from one file, and %s has %zu; `lookback list` names them",
			export->source, parts->all.count);
	AUTO_VALUE(excerpt_clear)
	struct excerpt excerpt = {
		.export = export, .part = parts->main, .summary = parts->main->summary};
	for (unsigned stream = 0; stream < STREAM_END; stream++)
		excerpt.summary.streams[stream].events = 0;
	note_failure(&excerpt, snapshot_writer_new(export->out->fd, &excerpt.writer));
	if (!excerpt.writer)
		return 0;
	int r = cut_state(&excerpt, err);
	r = r < 0 ? r : cut_events(&excerpt, err);
	if (r < 0)
		return r;
	write_summary(&excerpt);
	note_failure(&excerpt, snapshot_writer_finish(excerpt.writer));
	return 0;
}

const struct exporter export_lbk = {
	.name = "lbk", .endings = SNAPSHOT_SUFFIX " ", .write = write_excerpt};
