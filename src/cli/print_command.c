#include "event_listing.h"
#include "event_names.h"
#include "moment.h"

#include <stdio.h>

struct settings {
	struct id_list pids;
	const char *container;
	struct event_choice choice;
	struct moment from, to;
};

static int set_patterns(void *target, const char *value, struct error *err)
{
	struct event_patterns *patterns = target;
	do {
		if (patterns->count == EVENT_PATTERNS_MAX)
			return fail(err, -E2BIG, "at most %d names can be given",
				    EVENT_PATTERNS_MAX);
		size_t length = strcspn(value, ",");
		if (length >= sizeof(*patterns->texts))
			return fail(err, -E2BIG, "a name may have at most %zu bytes",
				    sizeof(*patterns->texts) - 1);
		snprintf(patterns->texts[patterns->count++], sizeof(*patterns->texts), "%.*s",
			 (int)length, value);
		value += length + strspn(value + length, ", ");
	} while (*value);
	return 0;
}

/* Refuses an unknown name. Programs' events and calls pass, since they may not have happened. */
static int check_pattern(const struct reader *reader, const char *pattern, struct error *err)
{
	if (event_name_matches(pattern, "app:") || strncasecmp(pattern, "app:", 4) == 0)
		return 0;
	AUTO_VALUE(event_names_clear) struct event_names known = {0};
	for (const char *name; (name = reader_name(reader, (uint32_t)known.all.count));) {
		bool has_calls = strncmp(name, FUNCTION_PREFIX, strlen(FUNCTION_PREFIX)) == 0;
		if (event_name_matches(pattern, name) ||
		    (has_calls && (!strchr(pattern, ':') ||
				   strncasecmp(pattern, name, strlen(FUNCTION_PREFIX)) == 0)))
			return 0;
		if (!vec_push(&known.all, name))
			return fail_memory(err);
	}
	event_names_suggest(&known, "event", pattern, err);
	return fail(err, -EINVAL, "--event: %s%s `lookback info` lists those that there are",
		    err->message, err->message[strlen(err->message) - 1] == '?' ? "" : ";");
}

static int run(char **argv)
{
	struct settings settings = {0};
	struct arguments arguments = parse_arguments(&print_command, argv, &settings);
	AUTO(reader_free) struct reader *reader = open_snapshot(arguments.operands[0]);
	if (!reader)
		return EXIT_FAILURE;
	struct error err;
	for (size_t i = 0; i < settings.choice.events.count; i++) {
		if (check_pattern(reader, settings.choice.events.texts[i], &err) < 0) {
			report(&err);
			return EXIT_USAGE;
		}
	}
	uint64_t from_ns, to_ns;
	int status = moments_resolve(&settings.from, &settings.to, reader, &from_ns, &to_ns);
	if (status)
		return status;
	reader_select(reader, from_ns, to_ns);
	AUTO_VALUE(idmap_clear) struct idmap contained = {0};
	settings.choice.tasks = (struct task_choice){settings.pids.ids, settings.pids.count,
						     settings.container, &contained};
	return show_events(reader, &settings.choice, arguments.json, &err) < 0 ? report(&err)
									       : EXIT_SUCCESS;
}

static const struct option_type patterns_type = {.set = set_patterns};
static const struct option options[] = {
	{"pid", 'p', .value = "PID,...", .type = &ids_type, SETTING(pids),
	 .help = "Only events of these processes or threads, with\nthe wake-ups of them and the switches to them"},
	{CONTAINER_FILTER_OPTION, SETTING(container)},
	{"event", 'e', .value = "NAME,...", .type = &patterns_type, SETTING(choice.events),
	 .help = "Only these events: sched_switch, cpu:sample, 'app:*'"},
	{FROM_OPTION, SETTING(from)},
	{TO_OPTION, SETTING(to)},
	{"wall", .type = &flag_type, SETTING(choice.wall),
	 .help = "Show dates in UTC, not seconds since boot"},
	{0},
};

const struct command print_command = {
	.name = "print",
	.shows_frames = true,
	.summary = "Print a snapshot's events in time order",
	.operands = {.usage = "FILE|DIR", .least = 1, .most = 1},
	.details =
		"Each line has the time, the CPU, the running task's name and PID/TID, the event\n"
		"and its fields. A stack follows its event, innermost first. ? means unknown.\n"
		"A run's folder is read as one recording, and lookback:lost marks its gaps.",
	.example =
		"sudo lookback print --from -2s --event cpu:sample \"$(sudo lookback snapshot)\"",
	.options = options,
	.run = run,
};
