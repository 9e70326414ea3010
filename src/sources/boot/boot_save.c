#include "boot_save.h"

#include "fileio.h"
#include "page_spool.h"
#include "reader.h"
#include "slab_caches.h"
#include "stack_names.h"
#include "traced_state.h"

#include <inttypes.h>

struct cpu_output {
	struct page_spool *spool;
	uint64_t built_in[EVENT_MIGRATION];
};

struct rewrite {
	const struct boot_copy *copy;
	const struct source_setup *sources;
	const struct boot_buffer *boot;
	struct contents *contents;
	struct ring_identity identity;
	struct snapshot_writer *file;
	VEC(struct cpu_output) outputs;
	const struct trace_definition *built_in[EVENT_MIGRATION];

	int64_t offset_ns; /* from the buffer's clock to ours */

	struct traced_state learned;
	int64_t slab_growth; /* by when the slabs were counted */
	struct idmap addresses;
	uint64_t overrun_until_ns;
	bool has_rough_cut;
};

static void rewrite_clear(struct rewrite *rewrite)
{
	vec_each(output, &rewrite->outputs)
		free(output->spool);
	vec_clear(&rewrite->outputs);
	snapshot_writer_free(rewrite->file);
	traced_state_clear(&rewrite->learned);
	idmap_clear(&rewrite->addresses);
}

/* The least of the CPUs' offsets, so that no event of the boot's lands after one of ours. */
static void compare_clocks(struct rewrite *rewrite)
{
	const struct boot_buffer *boot = rewrite->boot;
	rewrite->offset_ns = INT64_MAX;
	for (size_t cpu = 0; cpu < boot->cpus.count; cpu++)
		if (boot->cpus.items[cpu].marker_ns && rewrite->copy->cpus[cpu].marker_ns)
			rewrite->offset_ns = LESSER(rewrite->offset_ns,
						    (int64_t)(boot->cpus.items[cpu].marker_ns -
							      rewrite->copy->cpus[cpu].marker_ns));
	if (rewrite->offset_ns == INT64_MAX)
		rewrite->offset_ns = boot->rough_offset_ns;
	int64_t first_ns = (int64_t)rewrite->copy->first_ns + rewrite->offset_ns;
	rewrite->contents->summary.squeezed_until_ns =
		first_ns < 0 ? (uint64_t)-first_ns / (BOOT_SQUEEZE - 1) + 2 : 0;
}

static uint64_t our_time(const struct rewrite *rewrite, uint64_t time_ns)
{
	int64_t ours_ns = (int64_t)time_ns + rewrite->offset_ns,
		until_ns = (int64_t)rewrite->contents->summary.squeezed_until_ns;
	if (ours_ns < until_ns)
		ours_ns = until_ns - (until_ns - ours_ns) / BOOT_SQUEEZE;
	return time_ns && ours_ns > 0 ? (uint64_t)ours_ns : 1;
}

/* Whether our own rings have it too. */
static bool is_doubled(struct rewrite *rewrite, struct cpu_output *output,
		       const struct event *event, uint64_t time_ns)
{
	const struct boot_buffer *boot = rewrite->boot;
	const struct boot_copy_cpu *copied = &rewrite->copy->cpus[event->cpu];
	if (!copied->marker_ns && !boot->was_off && time_ns >= boot->overlap_ns) {
		rewrite->has_rough_cut = true;
		return true;
	}
	for (unsigned type = 0; type < EVENT_MIGRATION; type++)
		if (event->trace.definition == rewrite->built_in[type])
			return ++output->built_in[type] +
				       boot->cpus.items[event->cpu].doubled[type] >
			       copied->built_in[type];
	return false;
}

static int copy_event(struct rewrite *rewrite, const struct event *event)
{
	struct cpu_output *output = vec_at(&rewrite->outputs, event->cpu);
	struct stream_summary *stream = &rewrite->contents->summary.streams[STREAM_TRACE];
	if (output && !output->spool) {
		rewrite->identity.writer = event->cpu;
		output->spool = page_spool_new(&rewrite->identity);
		stream->rings++;
	}
	if (!output || !output->spool)
		return -ENOMEM;
	uint64_t time_ns = our_time(rewrite, event->time_ns);
	if (event->type == EVENT_GAP) {
		ring_writer_overwrite(&output->spool->writer, event->gap.events);
		stream->overwritten += event->gap.events;
		rewrite->overrun_until_ns = time_ns;
		return 0;
	}
	if (is_doubled(rewrite, output, event, time_ns))
		return 0;
	const struct trace_definition *definition = event->trace.definition;
	struct trace_body body = event->trace.body;
	memcpy(ring_writer_add(&output->spool->writer, time_ns, (uint16_t)definition->id,
			       body.bytes),
	       body.data, body.bytes);
	stream->events++;
	traced_state_add(&rewrite->learned, event, time_ns);
	if (time_ns <= rewrite->boot->slab_ns)
		rewrite->slab_growth = rewrite->learned.slab_growth;
	uint64_t address;
	for (size_t i = 0; i < definition->field_count; i++)
		if (definition->fields[i].facts.type == TRACE_CODE &&
		    trace_number(&definition->fields[i], body, &address))
			idmap_mark(&rewrite->addresses, address);
	return page_spool_write(output->spool, rewrite->file, false);
}

static int copy_events(struct rewrite *rewrite, struct reader *reader)
{
	for (unsigned type = 0; type < EVENT_MIGRATION; type++)
		rewrite->built_in[type] = trace_definition_named(
			state_trace_catalog(reader_state(reader)), event_name(type));
	while (rewrite->outputs.count < rewrite->boot->cpus.count)
		if (!vec_push(&rewrite->outputs, (struct cpu_output){0}))
			return -ENOMEM;
	reader_mark_gaps(reader);
	const struct event *event;
	int r = 0;
	while (r == 0 && (r = reader_next(reader, &event, NULL)) == 0 && event)
		r = copy_event(rewrite, event);
	vec_each(output, &rewrite->outputs) {
		if (r < 0 || !output->spool)
			continue;
		ring_writer_commit(&output->spool->writer);
		rewrite->contents->summary.streams[STREAM_TRACE].ring_bytes +=
			output->spool->totals.head.sequence * PAGE_BYTES;
		r = page_spool_write(output->spool, rewrite->file, true);
	}
	return r;
}

static int write_state(struct rewrite *rewrite, const struct bytes *recorders)
{
	struct bytes *records = &rewrite->learned.records;
	const struct contents *contents = rewrite->contents;
	const struct tracing *tracing = rewrite->sources->tracing;
	struct cursor cursor = cursor_over(recorders->data, recorders->size);
	for (struct state_record record; state_record_next(&cursor, &record) > 0;)
		if (record.type == STATE_CLOCK ||
		    (record.type == STATE_FILE && record.file.id == KERNEL_FILE_ID))
			state_record_append(records, &record);
	/* A name may have changed in what was overwritten. */
	if (rewrite->overrun_until_ns)
		state_record_append(records,
				    &(struct state_record){.type = STATE_GAP,
							   .gap = {rewrite->overrun_until_ns}});
	tracing_define_some(tracing, rewrite->sources->plan, true, records);
	if (tracing_definition(tracing, CACHE_ALLOC_EVENT))
		slab_caches_read(records);
	int r = records->failed ? -ENOMEM
				: snapshot_write_records(rewrite->file, CHUNK_STATE,
							 &contents->identity, records);

	AUTO(state_free) struct state *state = NULL;
	AUTO_VALUE(stack_names_clear) struct stack_names names = {0};
	if (r == 0)
		r = state_load(records, UINT64_MAX, &state, NULL);
	for (size_t i = 0; r == 0 && rewrite->addresses.slots && i <= rewrite->addresses.mask; i++)
		if (rewrite->addresses.slots[i].index_plus_one &&
		    !stack_names_want_kernel(&names, state, rewrite->addresses.slots[i].id, 0))
			r = -ENOMEM;
	if (r == 0)
		r = stack_names_start(&names, &contents->symbols, state);
	AUTO_VALUE(bytes_clear) struct bytes symbols = {0};
	stack_names_finish(&names, &symbols);
	return r < 0 ? r
		     : snapshot_write_records(rewrite->file, CHUNK_SYMBOLS, &contents->identity,
					      &symbols);
}

static void describe(const struct rewrite *rewrite, const struct reader *reader)
{
	const struct boot_buffer *boot = rewrite->boot;
	struct summary *summary = &rewrite->contents->summary;
	struct stream_summary *stream = &summary->streams[STREAM_TRACE];
	summary->complete_from_ns = stream->complete_from_ns = rewrite->overrun_until_ns;
	stream->lost = rewrite->copy->unaccounted + reader_unreadable_events(reader);
	/* The summary borrows its texts. */
	static struct error overran, left_out;
	error_set(
		&overran,
		"the boot's buffer overran, and its first %s events were overwritten; give `lookback boot` a larger --size",
		count_text(stream->overwritten).text);
	if (stream->overwritten)
		summary_add_notice(summary, overran.message);
	if (stream->lost || reader_damage(reader).places)
		summary_add_notice(
			summary,
			"some of the boot's events are missing: the kernel dropped them, or another reader took them");
	error_set(&left_out, "%s entries that are not of the boot's events are left out",
		  count_text(reader_unread(reader).unknown_records).text);
	if (reader_unread(reader).unknown_records)
		summary_add_notice(summary, left_out.message);
	if (boot->was_off)
		summary_add_notice(
			summary,
			"the boot's buffer had been switched off, so events are missing from then until the recorder started");
	if (rewrite->has_rough_cut)
		summary_add_notice(
			summary,
			"on CPUs where the recorder may not run, a few events around the take-over may be missing or doubled");

	static char objects[24];
	int64_t before = (int64_t)boot->slab_objects - rewrite->slab_growth;
	snprintf(objects, sizeof(objects), "%" PRId64, GREATER(before, 0));
	if (boot->slab_objects && !stream->overwritten && !stream->lost && !boot->was_off &&
	    traced_state_counts_slabs(state_trace_catalog(reader_state(reader))))
		summary->slab_objects_before = objects;
}

int boot_save(struct boot_copy *copy, struct capture_snapshot *snapshot, const char *dir,
	      struct saved *ret, struct error *err)
{
	struct contents *contents = &snapshot->contents;
	const struct boot_buffer *boot = capture_boot(snapshot->capture);
	AUTO(reader_free) struct reader *reader = NULL;
	AUTO_VALUE(draft_close) struct draft draft = {0};
	int r = boot_drain(copy, snapshot, err);
	if (r == 0)
		r = reader_open(fd_path(copy->fd).text, &reader, err);
	if (r == 0)
		r = draft_open(dir, &draft, err);
	if (r < 0)
		return r;

	struct summary *summary = &contents->summary;
	memset(summary->streams, 0, sizeof(summary->streams));
	summary->end_wall_ns -= summary->end_ns - boot->cut_ns;
	summary->end_ns = boot->cut_ns;
	summary->started_ns = summary->sample_hz = summary->notice_count = 0;
	AUTO_VALUE(rewrite_clear)
	struct rewrite rewrite = {.copy = copy,
				  .sources = capture_sources(snapshot->capture),
				  .boot = boot,
				  .contents = contents,
				  .identity = contents->identity};
	rewrite.identity.stream = STREAM_TRACE;
	rewrite.identity.ring_id = 0;
	compare_clocks(&rewrite);

	r = snapshot_writer_new(draft.fd, &rewrite.file);
	if (r == 0)
		r = copy_events(&rewrite, reader);
	if (r == 0)
		r = write_state(&rewrite, &contents->state_records);
	describe(&rewrite, reader);
	AUTO_VALUE(bytes_clear) struct bytes pairs = {0};
	summary_encode(summary, &pairs);
	/* Twice, since damage to one copy would cost the loss counts. */
	for (int i = 0; r == 0 && i < 2; i++)
		r = snapshot_write_summary(rewrite.file, &pairs);
	if (r == 0)
		r = snapshot_writer_finish(rewrite.file);
	return r < 0 ? fail_code(err, r, "cannot write the boot's snapshot in %s", dir)
		     : save_publish(&draft, contents, ret, err);
}
