#include "export.h"
#include "moment.h"

#include <signal.h>

struct settings {
	const struct exporter *format;
	const char *output;
	struct id_list pids;
	const char *container;
	struct moment from, to;
	uint64_t since_wall_ns;
	enum { PROFILE_UNSET, PROFILE_CPU, PROFILE_OFF_CPU } profile;
};

static struct error format_names(void)
{
	struct error text = {""};
	for (const struct exporter *const *each = exporters; *each; each++)
		error_set(&text, "%s%s%s", text.message,
			  each == exporters ? ""
			  : each[1]	    ? ", "
					    : " and ",
			  (*each)->name);
	return text;
}

static int set_format(void *target, const char *value, struct error *err)
{
	for (const struct exporter *const *each = exporters; *each; each++) {
		if (strcasecmp(value, (*each)->name) == 0) {
			*(const struct exporter **)target = *each;
			return 0;
		}
	}
	return fail(err, -EINVAL, "'%.64s' is none of %s", value, format_names().message);
}

static int set_profile(void *target, const char *value, struct error *err)
{
	struct settings *settings = target;
	bool is_off = strcasecmp(value, "offcpu") == 0 || strcasecmp(value, "off-cpu") == 0;
	settings->profile = is_off ? PROFILE_OFF_CPU : PROFILE_CPU;
	return is_off || strcasecmp(value, "cpu") == 0
		       ? 0
		       : fail(err, -EINVAL, "'%.64s' is neither cpu nor offcpu", value);
}

static const struct exporter *format_by_ending(const char *path)
{
	size_t length = strlen(path);
	while (length && path[length - 1] == '/')
		length--;
	for (const struct exporter *const *each = exporters; *each; each++) {
		size_t size;
		for (const char *ending = (*each)->endings; *ending; ending += size + 1) {
			size = strcspn(ending, " ");
			if (size <= length && strncasecmp(path + length - size, ending, size) == 0)
				return *each;
		}
	}
	return NULL;
}

static void say_exported(const struct settings *settings, const struct export *export, bool is_json)
{
	if (is_json) {
		struct json json = json_result();
		json_string(&json, "path", settings->output);
		json_string(&json, "format", settings->format->name);
		json_number(&json, settings->format->has_only_stalls ? "stalls" : "events",
			    export->events);
		json_close(&json, "}");
	} else if (strcmp(settings->output, "-") != 0) {
		say("wrote %s (%s, from %s %s)", settings->output, settings->format->name,
		    count_text(export->events).text,
		    settings->format->has_only_stalls ? "stalls"
		    : !settings->format->is_profile   ? "events"
		    : export->is_off_cpu	      ? "waits"
						      : "samples");
	}
	if (!export->reader)
		return;
	struct extent extent = reader_extent(export->reader);
	if (!export->events && !settings->format->has_only_stalls &&
	    summary_total(reader_summary(export->reader)).events)
		say("note: %s; the recording runs from %s to %s",
		    settings->format->is_profile && !export->is_off_cpu
			    ? "no CPU sample is selected"
			    : "no event is selected",
		    seconds_text(extent.start_ns).text, seconds_text(extent.end_ns).text);
	if (*export->remark.message)
		say("note: %s", export->remark.message);
	say_notices(reader_summary(export->reader));
	say_unread(export->reader);
}

static int run(char **argv)
{
	struct settings settings = {0};
	struct arguments arguments = parse_arguments(&export_command, argv, &settings);
	if (!settings.output)
		usage_error(&export_command,
			    "name the output with -o FILE, or -o - for standard output");
	settings.format = settings.format ? settings.format : format_by_ending(settings.output);
	if (!settings.format)
		usage_error(&export_command, "the name '%.256s' gives no format; --format takes %s",
			    settings.output, format_names().message);
	if (settings.profile && !settings.format->is_profile)
		usage_error(&export_command, "--profile is for pprof and folded");
	if (arguments.json && strcmp(settings.output, "-") == 0)
		usage_error(&export_command, "--json and -o - would share standard output");
	if (settings.since_wall_ns && !settings.format->has_only_stalls)
		usage_error(&export_command, "--since is for stalls and otlp; use --from");
	bool needs_reader =
		!settings.format->has_only_stalls || settings.from.kind || settings.to.kind;
	AUTO(reader_free)
	struct reader *reader = needs_reader ? open_snapshot(arguments.operands[0]) : NULL;
	if (needs_reader && !reader)
		return EXIT_FAILURE;
	AUTO_VALUE(idmap_clear) struct idmap contained = {0};
	struct export export = {
		.reader = reader,
		.source = arguments.operands[0],
		.since_wall_ns = settings.since_wall_ns,
		.tasks = {settings.pids.ids, settings.pids.count, settings.container, &contained},
		.is_off_cpu = settings.profile == PROFILE_OFF_CPU};
	int status = moments_resolve(&settings.from, &settings.to, reader, &export.from_ns,
				     &export.to_ns);
	if (status)
		return status;
	signal(SIGXFSZ, SIG_IGN);
	struct error err;
	if (export_to(settings.format, &export, settings.output, &err) < 0)
		return report(&err);
	say_exported(&settings, &export, arguments.json);
	return EXIT_SUCCESS;
}

static const struct option_type format_type = {.set = set_format};
static const struct option_type profile_type = {.set = set_profile};
static const struct option options[] = {
	{"output", 'o', .value = "FILE", .type = &text_type, SETTING(output),
	 .help = "What to write; - for standard output"},
	{"format", 'f', .value = "FORMAT", .type = &format_type, SETTING(format),
	 .help = "If the output's name does not say"},
	{"profile", .value = "cpu|offcpu", .type = &profile_type,
	 .help = "For pprof and folded (cpu)"},
	{"pid", 'p', .value = "PID,...", .type = &ids_type, SETTING(pids),
	 .help = "Only these processes or threads"},
	{CONTAINER_FILTER_OPTION, SETTING(container)},
	{FROM_OPTION, SETTING(from)},
	{TO_OPTION, SETTING(to)},
	{SINCE_OPTION, SETTING(since_wall_ns)},
	{0},
};

const struct command export_command = {
	.name = "export",
	.shows_frames = true,
	.summary = "Write a snapshot as a web page, or for another tool",
	.operands = {.usage = "FILE|DIR", .least = 1, .most = 1},
	.details =
		"  html      .html     One offline page: the verdict, a timeline, a flame graph\n"
		"  perf      .data     For perf report, script, sched timehist and kmem\n"
		"  perfetto  .pftrace  Perfetto's own protobuf\n"
		"  ctf       .ctf      A folder, with LTTng's names for scheduler events\n"
		"  pprof     .pb.gz    A profile, on the CPU or off it\n"
		"  folded    .folded   The same, a line for each stack\n"
		"  lbk       .lbk      A smaller snapshot, with --from, --to or --pid\n"
		"  sqlite    .db       Tables of threads' states, requests, samples and stalls\n"
		"  stalls    .jsonl    A flat line of JSON for each stall, also from a journal\n"
		"  otlp      .otlp     The same as OpenTelemetry traces, in JSON",
	.example = "sudo lookback export -o stall.html lookback.out",
	.options = options,
	.run = run,
};
