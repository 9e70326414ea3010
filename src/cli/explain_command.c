#include "client.h"
#include "explain_folder.h"
#include "explain_output.h"
#include "moment.h"
#include "watched_output.h"

#define IN_FULL_DEFAULT 3

struct settings {
	const char *runtime_dir, *container;
	struct id_list tids;
	struct moment from, to;
	bool all;
};

static int choose_interval(const struct settings *settings, const struct reader *reader,
			   struct stall *ret, struct error *err)
{
	struct extent extent = reader_extent(reader);
	uint64_t from_ns = GREATER(extent.start_ns, reader_summary(reader)->complete_from_ns),
		 to_ns = extent.end_ns;
	uint32_t tid = settings->tids.ids[0];
	int r = moment_resolve(&settings->to, reader, &to_ns, err);
	if (r < 0)
		return r;
	to_ns = LESSER(to_ns, extent.end_ns);
	struct id_period life;
	const struct thread *thread = state_thread_life(reader_state(reader), tid, to_ns, &life);
	if (!thread)
		return fail(err, -ESRCH,
			    "the snapshot knows no thread %u by %s; `lookback print` shows the ids",
			    tid, seconds_text(to_ns).text);
	from_ns = GREATER(from_ns, life.from_ns);
	if (!settings->to.kind)
		to_ns = LESSER(to_ns, life.until_ns);
	r = moment_resolve(&settings->from, reader, &from_ns, err);
	if (r == 0 && from_ns >= to_ns)
		return fail(err, -EINVAL,
			    "no time lies between %s and %s; the snapshot runs from %s to %s",
			    seconds_text(from_ns).text, seconds_text(to_ns).text,
			    seconds_text(extent.start_ns).text, seconds_text(extent.end_ns).text);
	*ret = (struct stall){.kind = STALL_INTERVAL,
			      .pid = thread->pid,
			      .tid = tid,
			      .start_ns = from_ns,
			      .duration_ns = to_ns - from_ns};
	return r;
}

/* Returns whether --container leaves nothing to show. */
static bool keep_chosen(struct findings *findings, const struct settings *settings)
{
	if (settings->container)
		findings_keep_container(findings, settings->container);
	return settings->container && !findings->stalls.count && !findings->crashes.count;
}

static void show_none_chosen(const struct settings *settings)
{
	output_line(&results, "No stall in %s; leave out --container to look at all else.",
		    settings->container);
}

static int show(struct findings *findings, const struct reader *reader, struct damage damage,
		const struct settings *settings, const struct arguments *arguments)
{
	bool has_none = keep_chosen(findings, settings);
	/* A reader of its own, since a folder's has the state of one file at a time. */
	AUTO(reader_free) struct reader *ended = NULL;
	AUTO_VALUE(last_moments_clear) struct last_moments moments = {0};
	struct error err;
	if (reader_summary(reader)->recovered && !settings->tids.count &&
	    (reader_open(reader_parts(reader)->main->path, &ended, &err) < 0 ||
	     last_moments_find(ended, &moments, &err) < 0))
		return report(&err);
	if (arguments->json) {
		show_findings_json(findings, &moments, reader, &damage, arguments->operands[0]);
	} else {
		show_moments_text(&moments, reader_summary(reader));
		if (has_none)
			show_none_chosen(settings);
		else
			show_findings_text(findings, reader,
					   settings->all ? SIZE_MAX : IN_FULL_DEFAULT);
	}
	say_notices(reader_summary(reader));
	say_unread(reader);
	return EXIT_SUCCESS;
}

static int show_folder(const struct reader *folder, const struct settings *settings,
		       const struct arguments *arguments)
{
	AUTO_VALUE(folder_findings_clear)
	struct folder_findings all = {.container = settings->container};
	struct error err;
	if (explain_folder(folder, &all, &err) < 0)
		return report(&err);
	struct damage damage = reader_damage(folder);
	vec_each(unread, &all.unread)
		damage = damage.places ? damage : unread->damage;
	int status = show(&all.merged, folder, damage, settings, arguments);
	vec_each(unread, &all.unread)
		say_unread_of(unread);
	return status;
}

static int show_recent(const struct settings *settings, bool as_json)
{
	AUTO_FREE char *folder = service_folder(settings->runtime_dir);
	AUTO_VALUE(folder_findings_clear)
	struct folder_findings all = {.container = settings->container};
	AUTO(reader_free) struct reader *reader = NULL;
	struct error err = {"out of memory"};
	int r = folder ? explain_recent(folder, &all, &err) : -ENOMEM;
	if (r == -ENOENT)
		error_set(&err, NO_SERVICE_FOLDER_TEXT, folder);
	if (r < 0)
		return report(&err);
	bool has_none = keep_chosen(&all.merged, settings);
	bool has_findings = all.merged.stalls.count || all.merged.crashes.count;
	/* With no stall to show, the question is what the recorder is watching now. */
	bool is_live = !has_findings && fetch_profiles(settings->runtime_dir, &reader, &err) == 0;
	if (!is_live && reader_open(folder, &reader, &err) < 0) {
		say("no recorder is running, and %s", err.message);
		return EXIT_FAILURE;
	}
	struct damage damage = {0};
	vec_each(unread, &all.unread)
		damage = damage.places ? damage : unread->damage;
	if (as_json) {
		show_findings_json(&all.merged, &(struct last_moments){0}, reader, &damage, folder);
	} else if (has_findings) {
		show_recent_text(&all.merged, settings->all ? SIZE_MAX : IN_FULL_DEFAULT);
	} else if (has_none) {
		show_none_chosen(settings);
	} else {
		output_line(&results, "No stall in the snapshots of %s%s.", folder,
			    is_live ? "" : ", and no recorder is running");
		show_watched(reader_summary(reader), reader_state(reader));
	}
	say_notices(reader_summary(reader));
	vec_each(unread, &all.unread)
		say_unread_of(unread);
	return EXIT_SUCCESS;
}

/* Replaces a folder's reader with that of one file, and its times with ones that mean the same. */
static int narrow_to_file(struct reader **reader, struct settings *settings, struct error *err)
{
	struct moment *moments[] = {&settings->from, &settings->to};
	for (size_t i = 0; i < ARRAY_SIZE(moments); i++) {
		int r = moment_resolve(moments[i], *reader, &moments[i]->ns, err);
		if (r < 0)
			return r;
		moments[i]->kind = moments[i]->kind ? MOMENT_MONOTONIC : MOMENT_UNSET;
	}
	uint64_t to_ns = settings->to.kind     ? settings->to.ns
			 : settings->from.kind ? settings->from.ns + 1
					       : 0;
	struct interval time = {settings->from.kind ? settings->from.ns : to_ns - (to_ns != 0),
				to_ns};
	AUTO(reader_free) struct reader *folder = TAKE(*reader);
	return reader_open(part_for_interval(folder, time)->path, reader, err);
}

static int run(char **argv)
{
	struct settings settings = {0};
	struct arguments arguments = parse_arguments(&explain_command, argv, &settings);
	if (settings.tids.count > 1 || (settings.tids.count && !settings.tids.ids[0]))
		usage_error(&explain_command, "--tid takes the id of one thread");
	if (!settings.tids.count && (settings.from.kind || settings.to.kind))
		usage_error(&explain_command, "--from and --to need --tid, the thread to explain");
	if (!arguments.operand_count && settings.tids.count)
		usage_error(&explain_command, "--tid needs the snapshot to look in");
	if (arguments.operand_count && settings.runtime_dir)
		usage_error(&explain_command,
			    "--runtime-dir is for a running recorder, not for a file");
	if (!arguments.operand_count)
		return show_recent(&settings, arguments.json);
	AUTO(reader_free) struct reader *reader = open_snapshot(arguments.operands[0]);
	if (!reader)
		return EXIT_FAILURE;
	struct error err;
	if (reader_parts(reader)->is_folder && !settings.tids.count)
		return show_folder(reader, &settings, &arguments);
	if (reader_parts(reader)->is_folder && narrow_to_file(&reader, &settings, &err) < 0)
		return report(&err);

	AUTO_VALUE(findings_clear) struct findings findings = {0};
	struct stall interval;
	struct stall_choice choice = {.container = settings.container};
	if (settings.tids.count ? choose_interval(&settings, reader, &interval, &err) < 0 ||
					  explain(reader, &interval, &findings, &err) < 0
				: explain_chosen(reader, &choice, &findings, &err) < 0)
		return report(&err);
	return show(&findings, reader, reader_damage(reader), &settings, &arguments);
}

static const struct option options[] = {
	{RUNTIME_DIR_OPTION},
	{"tid", 't', .value = "TID", .type = &ids_type, SETTING(tids),
	 .help = "Explain an interval of this thread instead"},
	{"from", .value = "TIME", .type = &moment_type, SETTING(from),
	 .help = "Its start: a printed time, +2s from the start, or\n-2s from the end (as early as is known)"},
	{"to", .value = "TIME", .type = &moment_type, SETTING(to),
	 .help = "Its end (as late as is known)"},
	{CONTAINER_FILTER_OPTION, SETTING(container)},
	{"verbose", 'v', .type = &flag_type, SETTING(all),
	 .help = "Show the evidence for every stall, not only for\nthe trigger's and the three longest"},
	{0},
};

const struct command explain_command = {
	.name = "explain",
	.shows_frames = true,
	.summary = "Say why each stall in a snapshot happened",
	.operands = {"[FILE|DIR]", .most = 1},
	.details =
		"Gives a verdict, and then the evidence: the chain of threads from the victim to\n"
		"the root, with each one's share of the time and its stack. The stalls are those\n"
		"over the recorder's --slow thresholds or, if there are none, the worst found.\n"
		"With no argument it shows the service's recent stalls, newest first.\n"
		"Of a recovered snapshot, it first says what each CPU was doing at the end.",
	.example = "sudo lookback explain",
	.options = options,
	.run = run,
};
