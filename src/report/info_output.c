#include "info_output.h"

#include "elf_file.h"

#include <inttypes.h>

#define NAME_WIDTH_MIN 26
#define NAME_WIDTH_MAX 46

struct contents {
	const char *path;
	const struct reader *reader;
	struct summary summary;
	bool has_summary, is_whole;
	struct extent extent;
	uint64_t complete_from_ns;
	struct state_totals state;
	uint64_t events, by_stream[STREAM_END];
	VEC(struct event_count {
		const char *name;
		uint64_t events;
		enum stream stream;
	}) counts;
};

static void contents_clear(struct contents *contents)
{
	vec_clear(&contents->counts);
}

static int by_name(const void *left, const void *right)
{
	return strcmp(((const struct event_count *)left)->name,
		      ((const struct event_count *)right)->name);
}

static enum stream stream_of(const struct event *event)
{
	if (event->type == EVENT_APP)
		return event->cpu == ID_UNKNOWN ? STREAM_APP : STREAM_SPANS;
	return event->type == EVENT_TRACE ? STREAM_TRACE : event_stream(event->type);
}

static int count_contents(struct reader *reader, struct contents *contents, struct error *err)
{
	const struct event *event;
	int r;
	while ((r = reader_next(reader, &event, err)) == 0 && event) {
		for (uint32_t id = (uint32_t)contents->counts.count; id <= event->name_id; id++)
			if (!vec_push(&contents->counts,
				      (struct event_count){reader_name(reader, id)}))
				return fail_memory(err);
		struct event_count *named = &contents->counts.items[event->name_id];
		named->events++;
		named->stream = stream_of(event);
		contents->by_stream[named->stream]++;
		contents->events++;
	}
	/* The built-in events come first, and keep their order. */
	if (contents->counts.count > EVENT_GAP)
		qsort(contents->counts.items + EVENT_GAP, contents->counts.count - EVENT_GAP,
		      sizeof(struct event_count), by_name);

	contents->reader = reader;
	contents->summary = reader_totals(reader);
	contents->has_summary = contents->summary.end_ns;
	contents->is_whole = contents->has_summary && !reader_unreadable_events(reader);
	contents->extent = reader_extent(reader);
	contents->complete_from_ns =
		GREATER(contents->summary.complete_from_ns, contents->extent.start_ns);
	contents->state = state_totals(reader_state(reader));
	return r;
}

static bool has_stream(const struct contents *contents, unsigned stream)
{
	return !stream_is(stream, STREAM_IS_PRIVATE) &&
	       (contents->summary.streams[stream].rings || contents->by_stream[stream]);
}

static void json_streams(struct json *json, const struct contents *contents)
{
	json_open(json, "streams", "[");
	for (unsigned id = STREAM_SCHED; id < STREAM_END; id++) {
		const struct stream_summary *stream = &contents->summary.streams[id];
		if (!has_stream(contents, id))
			continue;
		json_open(json, NULL, "{");
		json_string(json, "name", stream_name(id));
		json_number(json, "events", contents->by_stream[id]);
		json_number(json, "ring_bytes", reader_page_bytes(contents->reader, id));
		json_number_if(json, "overwritten", contents->has_summary, stream->overwritten);
		json_number_if(json, "lost", contents->has_summary, stream->lost);
		json_number_if(json, "complete_from_ns", contents->is_whole,
			       GREATER(stream->complete_from_ns, contents->extent.start_ns));
		json_close(json, "}");
	}
	json_close(json, "]");
	json_open(json, "event_counts", "{");
	vec_each(named, &contents->counts) {
		if (!named->events)
			continue;
		json_foreign_key(json, named->name);
		output_number(json->out, named->events);
	}
	json_close(json, "}");
}

static void json_programs(struct json *json, const struct state *state)
{
	static const char *const fates[] = {"running", "exited", "vanished"};
	json_open(json, "programs", "[");
	const struct program *program;
	for (size_t i = 0; (program = state_program_at(state, i)); i++) {
		const struct program_facts *facts = &program->facts;
		json_open(json, NULL, "{");
		json_number_if(json, "pid", facts->pid != ID_UNKNOWN, facts->pid);
		json_number_if(json, "uid", facts->uid != ID_UNKNOWN, facts->uid);
		json_bool(json, "verified", !(facts->flags & PROGRAM_UNVERIFIED));
		json_string(json, "fate",
			    facts->fate < ARRAY_SIZE(fates) ? fates[facts->fate] : NULL);
		json_number(json, "events", facts->events);
		json_number(json, "overwritten", facts->overwritten);
		json_number(json, "lost", facts->lost);
		json_string(json, "problem", program->problem);
		json_close(json, "}");
	}
	json_close(json, "]");
}

static void json_probes(struct json *json, const struct state *state)
{
	static const char *const checks[] = {"matched", "no_build_id", "mismatched"};
	json_open(json, "probes", "[");
	vec_each(definition, &state_trace_catalog(state)->definitions) {
		if (!definition->probe.binary)
			continue;
		json_open(json, NULL, "{");
		json_string(json, "event", definition->name);
		json_string(json, "binary", definition->probe.binary);
		json_string(json, "build_id",
			    definition->probe.check == CHECK_NO_ID ? NULL
								   : definition->probe.build_id);
		json_string(json, "check", checks[definition->probe.check]);
		json_close(json, "}");
	}
	json_close(json, "]");
}

static void json_state(struct json *json, const struct contents *contents)
{
	json_open(json, "state", "{");
	json_number(json, "tasks", contents->state.tasks);
	json_number(json, "mappings", contents->state.mappings);
	json_number(json, "symbols", contents->state.symbols);
	json_number(json, "gaps", contents->state.gaps);
	json_number(json, "lost", contents->state.lost);
	json_number(json, "dropped", contents->state.dropped);
	json_number(json, "resolved_from_ns",
		    GREATER(contents->state.resolved_from_ns, contents->extent.start_ns));
	json_close(json, "}");
	json_open(json, "files", "[");
	const struct mapped_file *file;
	for (size_t i = 0; (file = state_file_at(reader_state(contents->reader), i)); i++) {
		json_open(json, NULL, "{");
		json_string(json, "path", file->path);
		json_string(json, "build_id",
			    file->identity.build_id_bytes ? build_id_text(&file->identity).text
							  : NULL);
		json_string(json, "problem", file->no_symbols);
		json_close(json, "}");
	}
	json_close(json, "]");
}

static void show_json(const struct contents *contents)
{
	const struct summary *summary = &contents->summary;
	struct damage damage = reader_damage(contents->reader);
	struct stream_summary total = summary_total(summary);
	struct json json = json_result();
	json_string(&json, "path", contents->path);
	json_number(&json, "bytes", contents->extent.file_bytes);
	json_number(&json, "format_version", contents->extent.format_version);
	json_string(&json, "reason", summary->reason);
	json_string(&json, "trigger", summary->trigger);
	json_number_if(&json, "triggers_suppressed", contents->has_summary,
		       summary->triggers_suppressed);
	json_string(&json, "recovered", summary->recovered);
	json_number_if(&json, "wall_ns", summary->end_wall_ns, summary->end_wall_ns);
	json_number(&json, "start_ns", contents->extent.start_ns);
	json_number(&json, "end_ns", contents->extent.end_ns);
	json_number_if(&json, "complete_from_ns", contents->is_whole, contents->complete_from_ns);
	json_number(&json, "events", contents->events);
	json_number_if(&json, "overwritten", contents->has_summary, total.overwritten);
	json_number_if(&json, "lost", contents->has_summary, total.lost);
	json_number_if(&json, "unreadable", contents->has_summary,
		       total.events - LESSER(total.events, contents->events));
	json_string(&json, "problem", damage.places ? damage.first.message : NULL);
	json_number(&json, "file_count", reader_parts(contents->reader)->all.count);
	json_number_if(&json, "slab_objects_before", summary->slab_objects_before,
		       summary->slab_objects_before
			       ? strtoull(summary->slab_objects_before, NULL, 10)
			       : 0);
	json_streams(&json, contents);
	json_programs(&json, reader_state(contents->reader));
	json_probes(&json, reader_state(contents->reader));
	json_state(&json, contents);
	json_recorder(&json, summary);
	json_close(&json, "}");
}

static void show_streams(const struct contents *contents)
{
	output_raw(&results, "\n");
	int width = NAME_WIDTH_MIN;
	vec_each(named, &contents->counts)
		width = GREATER(width,
				named->events ? (int)LESSER(strlen(named->name) + 2, NAME_WIDTH_MAX)
					      : 0);
	output_line(&results, "%-*s%13s%15s%13s%12s", width, "SOURCE", "EVENTS", "OVERWRITTEN",
		    "LOST", "RING BYTES");
	for (unsigned id = STREAM_SCHED; id < STREAM_END; id++) {
		const struct stream_summary *stream = &contents->summary.streams[id];
		if (!has_stream(contents, id))
			continue;
		output_line(&results, "%-*s%13s%15s%13s%12s", width, stream_name(id),
			    count_text(contents->by_stream[id]).text,
			    contents->has_summary ? count_text(stream->overwritten).text
						  : "unknown",
			    contents->has_summary ? count_text(stream->lost).text : "unknown",
			    size_text(reader_page_bytes(contents->reader, id)).text);
		vec_each(named, &contents->counts)
			if (named->events && named->stream == id)
				output_line(&results, "  %-*s%13s", width - 2, named->name,
					    count_text(named->events).text);
	}
}

static void show_missing(const struct contents *contents)
{
	const struct state_totals *state = &contents->state;
	if (reader_unreadable_events(contents->reader))
		row("Missing", "%s events, in damaged parts of the file",
		    count_text(reader_unreadable_events(contents->reader)).text);
	for (size_t i = 0; i < contents->summary.notice_count; i++)
		row("Missing", "%s", contents->summary.notices[i]);
	if (state->gaps)
		row("Missing",
		    "some names and mappings, lost to overload or a CPU's start (gaps: %zu)",
		    state->gaps);
	if (state->resolved_from_ns > contents->extent.start_ns)
		row("Missing", "names and mappings of what ended before %s; raise --state-memory",
		    seconds_text(state->resolved_from_ns).text);
	if (state->dropped)
		row("Missing", "%s tasks and mappings that did not fit; raise --state-memory",
		    count_text(state->dropped).text);
	const struct mapped_file *file;
	for (size_t i = 0; (file = state_file_at(reader_state(contents->reader), i)); i++)
		if (file->no_symbols)
			row("Missing", "symbols of %s: %s", file->path, file->no_symbols);
}

static void show_programs(const struct state *state)
{
	size_t count = 0, vanished = 0, faulty = 0, unverified = 0;
	const struct program *first_faulty = NULL;
	for (const struct program *program; (program = state_program_at(state, count)); count++) {
		vanished += program->facts.fate == PROGRAM_VANISHED && !program->problem;
		unverified += program->facts.flags & PROGRAM_UNVERIFIED;
		if (program->problem && !faulty++)
			first_faulty = program;
	}
	if (unverified)
		row("Programs", "%zu, " UNVERIFIED_TEXT, count);
	else if (count)
		row("Programs", "%zu, of which %zu ended without calling exit()", count, vanished);
	if (first_faulty && first_faulty->facts.uid == ID_UNKNOWN)
		row("Missing", "events of %s; of one, %s", counted_text(faulty, "ring").text,
		    first_faulty->problem);
	else if (first_faulty)
		row("Missing", "events of %s; one is uid %u's, and %s",
		    counted_text(faulty, "ring").text, first_faulty->facts.uid,
		    first_faulty->problem);
}

static void show_text(const struct contents *contents)
{
	const struct summary *summary = &contents->summary;
	const struct extent *extent = &contents->extent;
	const struct parts *parts = reader_parts(contents->reader);
	if (parts->is_folder)
		row("Folder", "%s (%s; files: %zu)", contents->path,
		    size_text(extent->file_bytes).text, parts->all.count);
	else
		row("File", "%s (%s)", contents->path, size_text(extent->file_bytes).text);
	row("Reason", "%s", or_unknown(summary->reason));
	if (summary->triggers_suppressed)
		row("", "%s other triggers had been suppressed by then",
		    count_text(summary->triggers_suppressed).text);
	if (summary->hostname || summary->end_wall_ns)
		row(summary->recovered ? "Ended" : "Taken", "%s on %s (Linux %s)",
		    end_date(summary).text, or_unknown(summary->hostname),
		    or_unknown(summary->kernel));
	row("History", "%s, from %s to %s", duration_text(extent->end_ns - extent->start_ns).text,
	    seconds_text(extent->start_ns).text, seconds_text(extent->end_ns).text);
	if (contents->is_whole &&
	    contents->complete_from_ns > GREATER(extent->start_ns, summary->started_ns))
		row("", "complete for the last %s, from %s",
		    duration_text(extent->end_ns -
				  LESSER(contents->complete_from_ns, extent->end_ns))
			    .text,
		    seconds_text(contents->complete_from_ns).text);
	if (summary->sample_hz)
		row("Stacks", "%s, at %" PRIu64 " Hz", or_unknown(summary->scope),
		    summary->sample_hz);
	row_of_rules(&summary->rules);
	row("Holds", "%s events, %s tasks, %s mappings, %s symbols",
	    count_text(contents->events).text, count_text(contents->state.tasks).text,
	    count_text(contents->state.mappings).text, count_text(contents->state.symbols).text);
	if (summary->slab_objects_before)
		row("Slabs", SLABS_BEFORE_TEXT,
		    count_text(strtoull(summary->slab_objects_before, NULL, 10)).text);
	show_programs(reader_state(contents->reader));
	show_missing(contents);
	row_of_skipped_runs(&summary->skipped);
	if (contents->events || summary_total(summary).rings)
		show_streams(contents);
}

int show_info(struct reader *reader, const char *path, bool is_json, struct error *err)
{
	AUTO_VALUE(contents_clear) struct contents contents = {.path = path};
	int r = count_contents(reader, &contents, err);
	if (r < 0)
		return r;
	(is_json ? show_json : show_text)(&contents);
	say_unread(reader);
	return 0;
}
