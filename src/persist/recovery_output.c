#include "recovery_output.h"

#include "clocks.h"
#include "fileio.h"
#include "recovery.h"
#include "reports.h"
#include "this_machine.h"

#define PROGRESS_INTERVAL_NS (250 * NS_PER_MS)

struct display {
	struct json *json; /* NULL for text */
	uint64_t next_progress_ns;
	bool has_progress;
	struct spared spared; /* rotation keeps these, since their paths have been printed */
};

static void clear_progress(struct display *display)
{
	if (display->has_progress)
		write_all(STDERR_FILENO, "\r\033[K", 4);
	display->has_progress = false;
}

static void on_progress(void *context, uint64_t done_bytes, uint64_t total_bytes)
{
	struct display *display = context;
	uint64_t now_ns = monotonic_ns();
	if (now_ns < display->next_progress_ns)
		return;
	display->next_progress_ns = now_ns + PROGRESS_INTERVAL_NS;
	display->has_progress = true;
	dprintf(STDERR_FILENO, "\r\033[Klookback: scanned %s of %s", size_text(done_bytes).text,
		size_text(GREATER(total_bytes, done_bytes)).text);
}

static void json_recovered(struct json *json, const struct recovered *recovered)
{
	const struct summary *summary = recovered->summary;
	json_open(json, NULL, "{");
	json_string(json, "path", recovered->saved.path);
	json_bool(json, "new", !recovered->was_there);
	json_string(json, "recovered", summary->recovered);
	json_number(json, "bytes", recovered->saved.bytes);
	json_number(json, "events", recovered->saved.events);
	json_number(json, "end_ns", summary->end_ns);
	json_number(json, "bad_pages", recovered->bad_pages);
	json_number(json, "programs_unverified", recovered->programs_unverified);
	json_number(json, "programs_missing", recovered->programs_missing);
	json_open(json, "streams", "[");
	for (unsigned stream = STREAM_SCHED; stream < STREAM_END; stream++) {
		if (!recovered->reach[stream])
			continue;
		json_open(json, NULL, "{");
		json_string(json, "name", stream_name(stream));
		json_number(json, "events", summary->streams[stream].events);
		json_string(json, "reach", recovered->reach[stream]);
		json_number_if(json, "last_ns", recovered->last_ns[stream],
			       recovered->last_ns[stream]);
		json_close(json, "}");
	}
	json_close(json, "]");
	json_recorder(json, summary);
	json_close(json, "}");
}

static void say_recovered(const struct recovered *recovered)
{
	const struct summary *summary = recovered->summary;
	print_path(recovered->saved.path);
	output_flush(&results);
	if (summary->hostname)
		say("%s a recording of %s (Linux %s, boot %.8s), up to %s",
		    recovered->was_there ? "already saved:" : "saved", summary->hostname,
		    or_unknown(summary->kernel), or_unknown(summary->boot_id),
		    seconds_text(summary->end_ns).text);
	else
		say("%s events of no known recorder (boot %.8s), up to %s",
		    recovered->was_there ? "already saved:" : "saved", or_unknown(summary->boot_id),
		    seconds_text(summary->end_ns).text);
	for (unsigned stream = STREAM_SCHED; stream < STREAM_END; stream++)
		if (recovered->reach[stream])
			say("  %-8s%12s events, %s%s", stream_name(stream),
			    count_text(summary->streams[stream].events).text,
			    reach_text(recovered->reach[stream]).text,
			    stream == STREAM_APP && recovered->programs_unverified
				    ? "; " UNVERIFIED_TEXT
				    : "");
	say_notices(summary);
}

static void on_saved(void *context, const struct recovered *recovered)
{
	struct display *display = context;
	clear_progress(display);
	if (recovered->was_there && display->spared.count < SPARED_MAX)
		display->spared.numbers[display->spared.count++] = recovered->saved.number;
	if (display->json)
		json_recovered(display->json, recovered);
	else
		say_recovered(recovered);
}

static void say_left_out(const struct recovery *recovery, const char *source)
{
	if (recovery->unreadable_bytes)
		say("warning: %s of %s could not be read; it is cut short or damaged",
		    size_text(recovery->unreadable_bytes).text, source);
	if (recovery->of_newer_format)
		say("warning: %s pages are damaged, or of a newer lookback",
		    count_text(recovery->of_newer_format).text);
	if (recovery->left_out)
		say("warning: only the %d largest recordings are saved, and %s more left out",
		    RECORDINGS_MAX, count_text(recovery->left_out).text);
	if (recovery->stray_pages && recovery->snapshots)
		say("note: %s pages are left out: they are stale or damaged, and make no recording",
		    count_text(recovery->stray_pages).text);
}

static int fail_empty(const struct recovery *recovery, const char *source, struct error *err)
{
	if (recovery->pages)
		return fail(err, -ENODATA,
			    "%s has %s of lookback's pages, but no event that can be read: %s",
			    source, count_text(recovery->pages).text, recovery->hint);
	return fail(err, -ENODATA, "%s has no pages of lookback's: %s", source, recovery->hint);
}

static void json_totals(struct json *json, const struct recovery *recovery)
{
	json_close(json, "]");
	json_number(json, "pages", recovery->pages);
	json_number(json, "duplicate_pages", recovery->duplicates);
	json_number(json, "stray_pages", recovery->stray_pages);
	json_number(json, "unreadable_bytes", recovery->unreadable_bytes);
	json_close(json, "}");
}

int recover_and_show(const char *source, const char *folder, const struct rotation *rotation,
		     bool is_json, struct error *err)
{
	struct store store = {0};
	/* First, since the scan may take minutes. */
	int r = store_prepare(folder, &store, err);
	if (r < 0)
		return r;
	AUTO_FREE char *dir = store.dir;
	struct error reason;
	error_set(&reason, "recovered from %s", source);
	struct json json = {.out = &results};
	struct display display = {.json = is_json ? &json : NULL,
				  .next_progress_ns = monotonic_ns() + PROGRESS_INTERVAL_NS,
				  .spared = {.from = store.highest_number + 1}};
	bool rotates = rotation->keep != NO_LIMIT || rotation->keep_bytes != NO_LIMIT;
	struct recovery recovery = {.dir = dir,
				    .machine = &this_machine,
				    .reason = reason.message,
				    .sets_early_apart = rotates,
				    .on_saved = on_saved,
				    .on_progress = isatty(STDERR_FILENO) ? on_progress : NULL,
				    .context = &display};
	if (is_json) {
		json_open(&json, NULL, "{");
		json_string(&json, "source", source);
		json_open(&json, "snapshots", "[");
	}
	r = recover_source(&recovery, source, err);
	clear_progress(&display);
	if (is_json)
		json_totals(&json, &recovery);
	say_left_out(&recovery, source);
	if (r == 0 && !recovery.snapshots)
		r = fail_empty(&recovery, source, err);
	if (r == 0 && rotates)
		r = store_rotate(dir, rotation, &display.spared, err);
	if (store.created && !recovery.snapshots)
		rmdir(dir);
	return r;
}
