#include "recovered_save.h"

#include "buffer_splice.h"
#include "clocks.h"
#include "fileio.h"
#include "found_rings.h"
#include "found_state.h"
#include "pairs.h"
#include "snapshot_file.h"

#include <inttypes.h>
#include <stdarg.h>

#define EARLY_NS (300 * NS_PER_S)

struct assembly {
	const struct recovery *recovery;
	const struct recovered_request *request;
	struct recovered result;
	struct contents contents;
	struct splice splice;
	struct summary *summary;
	struct bytes pairs, owners;
	module_list modules;
	char boot_text[40];
	bool is_mirror;
	uint64_t until_ns;
	struct error notices[SUMMARY_NOTICES_MAX];
};

static void assembly_clear(struct assembly *assembly)
{
	contents_clear(&assembly->contents);
	splice_clear(&assembly->splice);
	bytes_clear(&assembly->pairs);
	bytes_clear(&assembly->owners);
	vec_clear(&assembly->modules);
}

__attribute__((format(printf, 2, 3))) static void note(struct assembly *assembly,
						       const char *format, ...)
{
	size_t index = assembly->summary->notice_count;
	if (index == SUMMARY_NOTICES_MAX)
		return;
	va_list args;
	va_start(args, format);
	vsnprintf(assembly->notices[index].message, sizeof(assembly->notices->message), format,
		  args);
	va_end(args);
	summary_add_notice(assembly->summary, assembly->notices[index].message);
}

static bool is_all_mirrored(struct found recording)
{
	each_found(page, recording)
		if (!page_is_mirrored(page) && !page_is_damaged(page))
			return false;
	return recording.count;
}

static void read_summary(struct assembly *assembly)
{
	const struct recovered_request *request = assembly->request;
	struct contents *contents = &assembly->contents;
	struct summary *summary = assembly->summary = &contents->summary;
	found_fact_bytes(request->recording, FACT_SUMMARY, &assembly->pairs);
	*summary = summary_decode(&assembly->pairs);
	memset(summary->streams, 0, sizeof(summary->streams));
	summary->segment = summary->unfinished = summary->end_wall_ns = 0;
	if (request->recording.count && !summary->started_ns)
		note(assembly,
		     "the recorder's description of itself and its machine was not found");

	struct ring_identity *identity = &contents->identity;
	const struct found *first = request->recording.count ? &request->recording
				    : request->program_count ? &request->programs->pages
							     : NULL;
	*identity = (struct ring_identity){.stream = STREAM_STATE};
	if (first)
		identity->ring_id = first->pages->header.ring_id >> RECORDING_SHIFT
									    << RECORDING_SHIFT;
	memcpy(identity->boot_id, first ? first->pages->header.boot_id : request->boot_id,
	       sizeof(identity->boot_id));
	char *at = assembly->boot_text, running[sizeof(assembly->boot_text)] = "";
	for (size_t i = 0; i < sizeof(identity->boot_id); i++)
		at += sprintf(at, i >= 4 && i <= 10 && i % 2 == 0 ? "-%02x" : "%02x",
			      identity->boot_id[i]);
	read_text(AT_FDCWD, "/proc/sys/kernel/random/boot_id", running, sizeof(running));
	contents->symbols.is_of_other_boot = strcmp(running, assembly->boot_text) != 0;
	summary->boot_id =
		assembly->boot_text[strspn(assembly->boot_text, "0-")] ? assembly->boot_text : NULL;
	if (!summary->run_id)
		summary->run_id =
			hash_bytes(identity->ring_id, identity->boot_id, sizeof(identity->boot_id));
	summary->trigger = RECOVERED_TRIGGER;
	summary->reason = assembly->recovery->reason;

	/* After a crash a mirror's rings may end at different times, which would invent stalls. */
	assembly->is_mirror = is_all_mirrored(request->recording);
	struct found mark = found_fact(request->recording, FACT_MIRRORED);
	assembly->until_ns = assembly->is_mirror && mark.count && !page_is_damaged(mark.pages)
				     ? mark.pages->header.base_time
			     : request->input->pins_ns && !assembly->is_mirror
				     ? request->input->pins_ns
				     : INT64_MAX;
	summary->recovered = assembly->is_mirror	? "mirror"
			     : request->input->source	? request->input->source
			     : request->recording.count ? "pins"
							: "rings";
}

static void note_run(struct assembly *assembly, const struct ring_copy *run, const char *reach)
{
	unsigned stream = run->pages->header.stream;
	if (stream_is(stream, STREAM_IS_PRIVATE))
		return;
	uint64_t *last_ns = &assembly->result.last_ns[stream];
	*last_ns = GREATER(*last_ns, page_span(&run->pages[run->page_count - 1]).last_time);
	assembly->result.reach[stream] = reach;
	assembly->summary->end_ns = GREATER(assembly->summary->end_ns, *last_ns);
	assembly->contents.oldest_ns =
		LESSER(assembly->contents.oldest_ns, run->pages->header.base_time);
}

static bool read_rings(struct assembly *assembly, enum stream stream)
{
	struct found all = found_stream(assembly->request->recording, stream);
	const char *reach = assembly->is_mirror	     ? "last_mirror"
			    : stream == STREAM_TRACE ? "last_drain"
						     : "last_event";
	if (stream == STREAM_TRACE && pairs_number(&assembly->pairs, FACT_TRACED_KEY))
		assembly->result.reach[stream] = reach;
	for (struct found pages; (pages = found_next_writer(&all)).count;) {
		struct mended_ring ring = ring_mend(pages, assembly->until_ns);
		/* A CPU has several rings of stacks' copies, so their pages need not fit together.
		 */
		assembly->result.bad_pages +=
			stream_is(stream, STREAM_IS_PRIVATE) ? 0 : ring.bad_pages;
		if (!ring.all.page_count)
			continue;
		summary_add_ring(
			assembly->summary,
			&(struct ring_view){.page_count = ring.capacity_pages, .stream = stream},
			&ring.all);
		assembly->summary->streams[stream].lost +=
			stream_is(stream, STREAM_IS_PRIVATE) ? 0 : ring.lost;
		note_run(assembly, &ring.all, reach);
		if (!mended_ring_split(&ring, &assembly->contents.rings))
			return false;
	}
	return true;
}

static void read_state(struct assembly *assembly)
{
	struct found recording = assembly->request->recording;
	struct bytes *records = &assembly->contents.state_records;
	struct found_state state = found_state_read(recording, records);
	bool has_gap = found_names_read(recording, state.settled_ns, assembly->until_ns, records);
	/* A task whose name is still the same had it during the gap too. */
	if (has_gap && !assembly->contents.symbols.is_of_other_boot && assembly->recovery->machine)
		assembly->recovery->machine->read_tasks(records);
	if (recording.count && !state.is_there)
		note(assembly, "the names and mappings of tasks were not found");
	else if (state.missing_pages)
		note(assembly,
		     "pages of names and mappings are damaged (%" PRIu64
		     "), so a task may lack its name or bear an earlier one",
		     state.missing_pages);
	assembly->result.bad_pages += state.missing_pages;
	uint64_t end_ns = assembly->summary->end_ns;
	if (state.settled_ns && state.settled_ns + NS_PER_S < end_ns)
		note(assembly,
		     "no samples or new mappings in the last %s: the recorder did not run",
		     duration_text(end_ns - state.settled_ns).text);
}

static bool read_facts(struct assembly *assembly)
{
	struct found recording = assembly->request->recording;
	struct contents *contents = &assembly->contents;
	found_fact_bytes(recording, FACT_RECORDS, &contents->described);
	contents_describe(contents);

	AUTO_VALUE(bytes_clear) struct bytes modules = {0};
	found_fact_bytes(recording, FACT_MODULES, &modules);
	kernel_modules_parse(&modules, &assembly->modules);
	struct found symbols = found_fact(recording, FACT_SYMBOLS);
	contents->symbols.modules = &assembly->modules;
	contents->symbols.kernel_pages = symbols.pages;
	contents->symbols.kernel_page_count = symbols.count;

	contents->profile_pages.epoch = (uint32_t)pairs_number(&assembly->pairs, FACT_EPOCH_KEY);
	each_found(page, recording) {
		unsigned stream = page->header.stream;
		bool is_profile = stream == STREAM_TABLES || stream == STREAM_HISTOGRAMS;
		assembly->result.bad_pages +=
			page_is_damaged(page) &&
			(is_profile || stream == STREAM_FACTS || stream == STREAM_BUFFER);
		if (is_profile && !page_is_damaged(page) &&
		    !vec_push(&contents->profile_pages.all, page))
			return false;
	}
	return true;
}

static void note_buffer(struct assembly *assembly)
{
	const struct splice *splice = &assembly->splice;
	if (splice->hole_until_ns)
		note(assembly, "not all events from %s to %s: ftrace's persistent buffer %s",
		     seconds_text(assembly->until_ns).text,
		     seconds_text(splice->hole_until_ns).text,
		     splice->is_damaged
			     ? "was damaged"
			     : "had overwritten them; give `lookback boot` a larger --persist-size");
	if (splice->is_foreign)
		note(assembly,
		     "ftrace's persistent buffer is left out, since it held another recording's events");
	if (splice->cpus_missing)
		note(assembly,
		     "no events of CPU %u%s after the last mirror, at %s: ftrace's persistent buffer came back without them, so stalls are explained only up to there",
		     splice->first_missing_cpu, splice->cpus_missing > 1 ? " and others" : "",
		     seconds_text(assembly->until_ns).text);
	if (splice->runs.count)
		note(assembly, "no samples, stacks or latencies after the last mirror, at %s",
		     seconds_text(assembly->until_ns).text);
	else if (assembly->request->input->has_unread_buffer)
		note(assembly,
		     "no events from ftrace's persistent buffer: only `lookback daemon --persist` takes them out");
	else
		note(assembly, "no kernel events after the last mirror, at %s",
		     seconds_text(assembly->until_ns).text);
}

static bool read_buffer(struct assembly *assembly)
{
	struct summary *summary = assembly->summary;
	struct splice *splice = &assembly->splice;
	if (!assembly->is_mirror)
		return true;
	if (assembly->until_ns == INT64_MAX) {
		summary->complete_from_ns = summary->end_ns;
		note(assembly,
		     "the rings end at different times, since the first mirror was not finished");
		return true;
	}
	summary->end_ns = assembly->until_ns;
	*splice = (struct splice){.recording = assembly->request->recording,
				  .mirrored = &assembly->contents.rings,
				  .mirrored_ns = assembly->until_ns,
				  .definitions = &assembly->contents.tables,
				  .has_all_in_scope =
					  summary->scope && strcmp(summary->scope, "all") == 0};
	/* What has been taken out of it so far ends at different times. */
	if (!assembly->request->input->has_unread_buffer &&
	    !splice_buffer(splice, &assembly->contents.state_records))
		return false;
	const char *reach = splice->cpus_missing ? "last_mirror" : "last_event";
	vec_each(run, &splice->runs) {
		struct stream_summary *stream = &summary->streams[run->pages->header.stream];
		stream->rings += !stream->rings;
		stream->events += run->events;
		stream->ring_bytes += run->page_count * PAGE_BYTES;
		note_run(assembly, run, reach);
		if (!vec_push(&assembly->contents.rings, *run))
			return false;
	}
	if (splice->runs.count && splice->has_all_in_scope && assembly->result.reach[STREAM_TRACE])
		assembly->result.reach[STREAM_TRACE] = reach;
	/* Without a CPU's switches and wake-ups, the others' would invent stalls. */
	if (splice->cpus_missing) {
		summary->end_ns = assembly->until_ns;
	} else if (splice->hole_until_ns) {
		summary->complete_from_ns =
			GREATER(summary->complete_from_ns, splice->hole_until_ns);
		summary->streams[STREAM_SCHED].complete_from_ns = splice->hole_until_ns;
	}
	note_buffer(assembly);
	return true;
}

/* Returns how many of them the recorder knew. */
static uint64_t read_found_programs(struct assembly *assembly, const struct programs_view *known)
{
	const struct recovered_request *request = assembly->request;
	uint64_t left_out = 0, owned = 0;
	for (size_t i = 0; i < request->program_count; i++) {
		const struct found_program *program = &request->programs[i];
		const struct greeting *owner =
			greeting_of(known->greetings, known->greeting_count,
				    program->next_file_id ?: program->file_id);
		owned += owner != NULL;
		struct found_ring ring = found_program_ring(program);
		if (program_rings_add_found(&assembly->contents.programs, &ring, owner,
					    &assembly->contents.identity, assembly->summary))
			assembly->result.programs_unverified++;
		else
			left_out++;
	}
	if (left_out)
		note(assembly,
		     "no events of %" PRIu64 " programs: there is no room for their rings",
		     left_out);
	return owned;
}

static void read_programs(struct assembly *assembly)
{
	const struct recovered_request *request = assembly->request;
	struct program_rings *rings = &assembly->contents.programs;
	found_fact_bytes(request->recording, FACT_OWNERS, &assembly->owners);
	struct programs_view known = {.folder_fd = request->input->rings_fd,
				      .greetings = (const struct greeting *)assembly->owners.data,
				      .greeting_count =
					      assembly->owners.size / sizeof(struct greeting)};
	rings->is_recovered = true;
	uint64_t owned = read_found_programs(assembly, &known), unfinished = 0;
	if (request->takes_ring_files)
		program_rings_gather(rings, &known, &assembly->contents.identity,
				     assembly->summary);
	else
		assembly->result.programs_missing =
			known.greeting_count - LESSER(owned, known.greeting_count);
	if (assembly->result.programs_missing)
		note(assembly,
		     "no events of %" PRIu64
		     " of %zu programs: their rings were not there, as after a dump's filter",
		     assembly->result.programs_missing, known.greeting_count);
	uint64_t *last_ns = &assembly->result.last_ns[STREAM_APP];
	vec_each(gathered, &rings->all) {
		unfinished += gathered->ring.lacks_end;
		assembly->result.reach[STREAM_APP] = unfinished ? "last_intact_page"
						     : request->input->has_mirrored_rings
							     ? "last_mirror"
							     : "last_event";
		assembly->result.bad_pages += gathered->ring.damaged_pages;
		for (size_t i = 0; i < gathered->ring.page_count; i++)
			*last_ns = GREATER(*last_ns, page_span(&gathered->ring.pages[i]).last_time);
	}
	if (unfinished)
		note(assembly,
		     "%" PRIu64
		     " programs may have gone on after their last event here: the ends of their rings are damaged or absent",
		     unfinished);
	/* With kernel events it ends where they do, since nothing later can be explained. */
	struct summary *summary = assembly->summary;
	if (!summary->end_ns) {
		summary->end_ns = summary->complete_from_ns = *last_ns;
		summary->started_ns = summary->started_ns ?: rings->oldest_ns;
	}
}

static bool is_same_snapshot(const char *path, const struct summary *summary, struct saved *ret)
{
	AUTO(snapshot_file_free) struct snapshot_file *file = NULL;
	AUTO_VALUE(bytes_clear) struct bytes pairs = {0};
	struct error err;
	if (snapshot_file_open(path, &file, &err) < 0 ||
	    snapshot_file_summary(file, &pairs, &err) <= 0)
		return false;
	struct summary saved = summary_decode(&pairs);
	ret->bytes = snapshot_file_bytes(file);
	ret->events = summary_total(&saved).events;
	return saved.run_id == summary->run_id && saved.end_ns == summary->end_ns &&
	       ret->events == summary_total(summary).events && !snapshot_file_damage(file)->places;
}

/* A crash may have come between saving and freeing. */
static bool find_saved(const char *folder, const struct summary *summary, struct saved *ret)
{
	AUTO(closedir) DIR *dir = list_folder(AT_FDCWD, folder);
	for (const struct dirent *entry; dir && (entry = readdir(dir));) {
		snprintf(ret->path, sizeof(ret->path), "%s/%s", folder, entry->d_name);
		ret->number = snapshot_number(entry->d_name);
		if (strstr(entry->d_name, RECOVERED_MARK) &&
		    is_same_snapshot(ret->path, summary, ret))
			return fsync(dirfd(dir)) == 0 || errno == EINVAL;
	}
	return false;
}

static int write_out(struct assembly *assembly, struct error *err)
{
	const struct recovery *recovery = assembly->recovery;
	struct recovered *result = &assembly->result;
	struct store store = {0};
	int r = store_prepare(recovery->dir, &store, err);
	AUTO_FREE char *dir = store.dir;
	if (r < 0)
		return r;
	result->was_there = find_saved(dir, assembly->summary, &result->saved);
	bool is_early = recovery->sets_early_apart && assembly->summary->end_ns < EARLY_NS;
	assembly->contents.naming = (struct naming){.number = store.highest_number + 1,
						    .wall_ns = clock_ns(CLOCK_REALTIME),
						    .pool = is_early ? EARLY_POOL : RECOVERED_POOL};
	return result->was_there ? 0 : save_snapshot(&assembly->contents, dir, &result->saved, err);
}

int recovered_save(const struct recovery *recovery, const struct recovered_request *request,
		   struct error *err)
{
	AUTO_VALUE(assembly_clear)
	struct assembly assembly = {
		.recovery = recovery, .request = request, .contents.oldest_ns = INT64_MAX};
	read_summary(&assembly);
	struct summary *summary = assembly.summary;
	/* Before the rings, whose mending moves pages about. */
	bool has_memory = read_facts(&assembly);
	for (unsigned stream = STREAM_SCHED; stream < STREAM_END; stream++)
		has_memory = has_memory && read_rings(&assembly, stream);
	read_state(&assembly);
	if (!has_memory || !read_buffer(&assembly))
		return fail_memory(err);
	read_programs(&assembly);
	if (!summary_total(summary).events)
		return 0;

	struct recovered *result = &assembly.result;
	if (!assembly.is_mirror && result->reach[STREAM_TRACE])
		note(&assembly,
		     "no events of -e after the last drain, which only a snapshot, /stream/ or --persist brings about");
	if (request->input->collection.withheld.pages_without_room)
		note(&assembly,
		     "some user stacks lack their callers: they did not fit in a quarter of the memory of the machine that recovered them");
	if (result->bad_pages)
		note(&assembly, "pages that were damaged or absent are left out: %" PRIu64,
		     result->bad_pages);
	assembly.contents.oldest_ns = LESSER(assembly.contents.oldest_ns, summary->end_ns);
	int r = write_out(&assembly, err);
	if (r < 0)
		return r;
	result->summary = summary;
	recovery->on_saved(recovery->context, result);
	return 1;
}
