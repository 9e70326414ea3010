#include "diff_output.h"
#include "diff_page.h"
#include "judging.h"
#include "measuring.h"
#include "moment.h"
#include "page_output.h"
#include "stall_groups.h"
#include "stall_reading.h"
#include "stall_rows.h"

struct settings {
	struct moment from[SIDE_END], to[SIDE_END];
	uint64_t rows;
	const char *output;
};

struct recording {
	struct comparison *comparison;
	enum side side;
	const char *path;
	struct reader *reader;
	struct interval time;
	struct stall_groups stalls;
};

static void recording_clear(struct recording *recording)
{
	reader_free(TAKE(recording->reader));
	stall_groups_clear(&recording->stalls);
}

static uint64_t run_of(const struct recording *recording)
{
	const struct summary *summary = reader_summary(recording->reader);
	return run_key(summary->boot_id, summary->run_id);
}

/* Says what is wrong, and returns an exit status. */
static int open_recording(struct recording *recording, const struct settings *settings)
{
	recording->reader = open_snapshot(recording->path);
	if (!recording->reader)
		return EXIT_FAILURE;
	struct interval *time = &recording->time;
	int status =
		moments_resolve(&settings->from[recording->side], &settings->to[recording->side],
				recording->reader, &time->start_ns, &time->end_ns);
	struct extent extent = reader_extent(recording->reader);
	if (status || (time->start_ns < extent.end_ns &&
		       time->end_ns > reader_summary(recording->reader)->started_ns))
		return status;
	say("that time lies outside %s, which runs from %s to %s", recording->path,
	    seconds_text(extent.start_ns).text, seconds_text(extent.end_ns).text);
	return EXIT_FAILURE;
}

/* Two recordings of one recorder share their past. The later one then begins where the other ends,
 * and that one's newest snapshot is returned. */
static const struct part *separate(struct recording *later, const struct recording *earlier)
{
	const struct part *last = reader_parts(earlier->reader)->main;
	if (run_of(later) != run_of(earlier) || later->time.start_ns ||
	    earlier->time.end_ns != UINT64_MAX ||
	    last->summary.end_ns >=
		    LESSER(reader_summary(later->reader)->end_ns, later->time.end_ns))
		return NULL;
	later->time.start_ns = last->summary.end_ns;
	return last->summary.segment ? NULL : last;
}

static bool add_stall(void *context, const struct stall_row *row)
{
	struct recording *recording = context;
	uint64_t end_ns = row->start_ns + row->duration_ns;
	if (run_key(row->boot_id, row->run_id) != run_of(recording) ||
	    end_ns <= recording->time.start_ns || end_ns > recording->time.end_ns)
		return true;
	struct figure *figure = comparison_figure(recording->comparison, FIGURE_CAUSE, NULL, NULL,
						  row->fingerprint);
	if (figure)
		tally_add(&figure->sides[recording->side], row->duration_ns);
	return figure && stall_groups_add(&recording->stalls, row);
}

/* Describes each cause as `summary` would. The side that comes last has the say. */
static bool name_causes(const struct recording *recording)
{
	struct pool *pool = &recording->comparison->pool;
	vec_each(group, &recording->stalls.all) {
		struct stall_row worst = stall_group_worst(group);
		struct figure *figure = comparison_figure(recording->comparison, FIGURE_CAUSE, NULL,
							  NULL, group->fingerprint);
		if (!figure)
			return false;
		figure->process = pool_text(pool, worst.service);
		figure->name = pool_text(pool, stall_row_title(&worst).message);
		figure->detail = pool_text(pool, worst.verdict);
	}
	return !pool->failed;
}

/* A journal has the stalls of its recorder's whole run, and a snapshot those of its history. */
static int measure_stalls(struct recording *recording, struct error *err)
{
	struct stall_reading reading = {.take = add_stall, .context = recording};
	const struct summary *summary = reader_summary(recording->reader);
	int r = stalls_read(&reading, (const char *[]){recording->path, NULL}, true, err);
	struct interval known = {summary->started_ns, reader_extent(recording->reader).end_ns};
	if (!reader_parts(recording->reader)->is_folder)
		known.start_ns =
			GREATER(known.start_ns, summary->streams[STREAM_LATENCY].complete_from_ns);
	recording->comparison->over_ns[recording->side][FIGURE_CAUSE] =
		length_of(overlap_of(known, recording->time));
	return r == 0 && !name_causes(recording) ? fail_memory(err) : r;
}

static int measure(struct recording *recording, const struct recording *other, struct error *err)
{
	const struct part *earlier = separate(recording, other);
	int r = measure_history(recording->comparison, recording->side, recording->reader,
				recording->time, err);
	r = r < 0 ? r
		  : measure_histograms(recording->comparison, recording->side, recording->reader,
				       earlier, recording->time, err);
	return r < 0 ? r : measure_stalls(recording, err);
}

static void say_what_is_missing(const struct recording *recording)
{
	const uint64_t *over_ns = recording->comparison->over_ns[recording->side];
	const char *name = recording->side == SIDE_GOOD ? "GOOD" : "BAD";
	say_unread(recording->reader);
	if (!over_ns[FIGURE_SERVICE])
		say("note: latencies are not compared, since the time of %s lacks a snapshot at one of its ends",
		    name);
	if (!over_ns[FIGURE_PROCESS])
		say("note: the use of the CPUs and waits are not compared, since %s has no scheduler events in that time",
		    name);
	else if (!over_ns[FIGURE_FUNCTION])
		say("note: functions are not compared, since %s has no CPU samples", name);
}

static int run(char **argv)
{
	struct settings settings = {0};
	struct arguments arguments = parse_arguments(&diff_command, argv, &settings);
	bool page_is_result = page_output_check(&diff_command, settings.output, arguments.json);
	const char *paths[SIDE_END] = {arguments.operands[0], arguments.operands[1]};
	AUTO_VALUE(comparison_clear) struct comparison comparison = {0};
	AUTO_VALUE(recording_clear)
	struct recording good = {
		.comparison = &comparison, .side = SIDE_GOOD, .path = paths[SIDE_GOOD]};
	AUTO_VALUE(recording_clear)
	struct recording bad = {
		.comparison = &comparison, .side = SIDE_BAD, .path = paths[SIDE_BAD]};
	int status = open_recording(&good, &settings) ?: open_recording(&bad, &settings);
	if (status)
		return status;
	AUTO_VALUE(diff_page_clear) struct diff_page page = {0};
	if (settings.output)
		diff_page_start(&page, &comparison, paths);
	struct error err;
	if (measure(&good, &bad, &err) < 0 || measure(&bad, &good, &err) < 0)
		return report(&err);
	comparison_judge(&comparison);
	if (settings.output && page_output_write(&export_diff_page, &(struct export){.diff = &page},
						 settings.output, &err) < 0)
		return report(&err);
	if (arguments.json)
		show_diff_json(&comparison, paths, settings.rows);
	else if (!page_is_result)
		show_diff_text(&comparison, settings.rows);
	say_what_is_missing(&good);
	say_what_is_missing(&bad);
	return EXIT_SUCCESS;
}

#define RANGE_OPTION(name, member, text) \
	name, .value = "TIME", .type = &moment_type, SETTING(member), .help = text

static const struct option options[] = {
	{RANGE_OPTION(
		"good-from", from[SIDE_GOOD],
		"Take GOOD from this time on: a date, a printed time,\n+2s from the start, or -2s from the end")},
	{RANGE_OPTION("good-to", to[SIDE_GOOD], "And up to this one")},
	{RANGE_OPTION("bad-from", from[SIDE_BAD], "Take BAD from this time on")},
	{RANGE_OPTION("bad-to", to[SIDE_BAD], "And up to this one")},
	{"rows", 'n', .value = "N", .type = &count_type, SETTING(rows), .initial = "4",
	 .help = "Show this many rows of each table"},
	{"output", 'o', .value = "FILE", .type = &text_type, SETTING(output),
	 .help = "Write a web page too, with a differential flame graph"},
	{0},
};

const struct command diff_command = {
	.name = "diff",
	.shows_frames = true,
	.summary = "Say what differs between a good recording and a bad one",
	.operands = {"FILE|DIR FILE|DIR", .least = 2, .most = 2},
	.details =
		"The first is GOOD, and the second BAD. It compares stalls, services' latencies,\n"
		"each kind of latency, and where processes ran and waited, all as rates. The\n"
		"differences that are beyond noise come first.",
	.example = "lookback diff before.lbk after.lbk",
	.options = options,
	.run = run,
};
