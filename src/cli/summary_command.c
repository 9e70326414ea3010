#include "client.h"
#include "formatted.h"
#include "moment.h"
#include "page_output.h"
#include "summary_output.h"

#define ROWS_DEFAULT 20
#define IN_FULL_DEFAULT 3

struct settings {
	const char *runtime_dir;
	struct stall_filter filter;
	uint64_t rows;
	const char *output;
	bool all;
};

static bool add_row(void *groups, const struct stall_row *row)
{
	return stall_groups_add(groups, row);
}

/* With no source, the service's folder. */
static int read_sources(const struct settings *settings, const char *const *sources,
			struct stall_reading *reading, struct error *err)
{
	AUTO_FREE char *folder = *sources ? NULL : service_folder(settings->runtime_dir);
	if (!*sources && !folder)
		return fail_memory(err);
	int r = stalls_read(reading, folder ? (const char *[]){folder, NULL} : sources, folder,
			    err);
	if (r == -ENOENT && folder)
		return fail(err, r, NO_SERVICE_FOLDER_TEXT, folder);
	if (r == -EACCES)
		return fail(err, r, "%s; " PRIVATE_TEXT, err->message);
	if (r == 0 && !folder && !reading->journal_files && !reading->snapshots)
		return fail(err, -ENOENT, "%s no snapshot and no journal",
			    sources[1] ? "those have" : formatted("%s has", *sources).text);
	return r;
}

static int write_page(const struct stall_groups *groups, const struct stall_reading *reading,
		      const char *path, struct error *err)
{
	struct export export = {.groups = groups};
	if (reading->damage.places)
		error_set(&export.remark, "Some stalls may be missing: %s.",
			  reading->damage.first.message);
	return page_output_write(&export_summary_page, &export, path, err);
}

static int run(char **argv)
{
	struct settings settings = {0};
	struct arguments arguments = parse_arguments(&summary_command, argv, &settings);
	bool page_is_result = page_output_check(&summary_command, settings.output, arguments.json);
	if (arguments.operand_count && settings.runtime_dir)
		usage_error(&summary_command,
			    "--runtime-dir is for a running recorder, not for a file");
	AUTO_VALUE(stall_groups_clear) struct stall_groups groups = {0};
	struct stall_reading reading = {
		.filter = settings.filter, .take = add_row, .context = &groups};
	struct error err = {"out of memory"};
	if (read_sources(&settings, (const char *const *)arguments.operands, &reading, &err) < 0)
		return report(&err);
	if (!stall_groups_finish(&groups))
		return report(&(struct error){"out of memory"});
	if (settings.output && write_page(&groups, &reading, settings.output, &err) < 0)
		return report(&err);
	if (arguments.json)
		show_summary_json(&groups, &reading, settings.rows ?: SIZE_MAX);
	else if (!page_is_result)
		show_summary_text(&groups, settings.rows ?: ROWS_DEFAULT,
				  settings.all ? SIZE_MAX : IN_FULL_DEFAULT);
	say_unread_stalls(&reading);
	if (!groups.count && reading.filtered)
		say("note: the options leave out %s; without them, it shows their times and services",
		    counted_text(reading.filtered, "stall").text);
	return EXIT_SUCCESS;
}

static const struct option options[] = {
	{RUNTIME_DIR_OPTION},
	{SINCE_OPTION, SETTING(filter.since_wall_ns)},
	{"service", 's', .value = "NAME", .type = &text_type, SETTING(filter.service),
	 .help = "Only this process name, port or socket"},
	{CONTAINER_FILTER_OPTION, SETTING(filter.container)},
	{"rows", 'n', .value = "N", .type = &count_type, .least = 1, SETTING(rows),
	 .help = "Rank this many causes (20; all in JSON)"},
	{"verbose", 'v', .type = &flag_type, SETTING(all),
	 .help = "Describe each of them, not only the first three"},
	{"output", 'o', .value = "FILE", .type = &text_type, SETTING(output),
	 .help = "Write a web page too"},
	{0},
};

const struct command summary_command = {
	.name = "summary",
	.shows_frames = true,
	.summary = "Rank the causes of stalls by the time that they cost",
	.operands = {"[SOURCE...]", .most = SIZE_MAX},
	.details =
		"A source is a snapshot, a journal, or a folder with any number of those, from any\n"
		"number of machines. With none, it reads the service's journal. Each stall counts\n"
		"once, however many files hold it.",
	.example = "sudo lookback summary --since 7d",
	.options = options,
	.run = run,
};
