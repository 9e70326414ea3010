#include "event_output.h"
#include "moment.h"
#include "reports.h"

#include <fnmatch.h>
#include <stdio.h>

#define PATTERNS_MAX 32

struct patterns {
	char texts[PATTERNS_MAX][160];
	size_t count;
};

struct settings {
	struct id_list pids;
	struct patterns events;
	struct moment from, to;
	bool wall;
	/* What the patterns select, by the kernel's event type and by a program's definition. */
	bool types[EVENT_TYPE_END];
	VEC(bool) definitions;
};

static void settings_clear(struct settings *settings)
{
	vec_clear(&settings->definitions);
}

static int set_events(void *target, const char *value, struct error *err)
{
	struct patterns *patterns = target;
	do {
		if (patterns->count == PATTERNS_MAX)
			return fail(err, -E2BIG, "at most %d names can be given", PATTERNS_MAX);
		size_t length = strcspn(value, ",");
		snprintf(patterns->texts[patterns->count++], sizeof(*patterns->texts), "%.*s",
			 (int)length, value);
		value += length + strspn(value + length, ", ");
	} while (*value);
	return 0;
}

/* The whole name, what follows its colon, or what comes before. */
static bool matches(const char *pattern, const char *name)
{
	size_t system_length = strcspn(name, ":");
	const char *rest = name + system_length + (name[system_length] == ':');
	return strcmp(pattern, name) == 0 || fnmatch(pattern, name, FNM_CASEFOLD) == 0 ||
	       fnmatch(pattern, rest, FNM_CASEFOLD) == 0 ||
	       (strncasecmp(pattern, name, system_length) == 0 && !pattern[system_length]);
}

/* A program's event may just not have happened, so only another name is taken for a mistake. */
static int select_pattern(struct settings *settings, const struct state *state, const char *pattern,
			  struct error *err)
{
	bool found = matches(pattern, "app:") || strncasecmp(pattern, "app:", 4) == 0;
	for (unsigned type = 0; type < EVENT_TYPE_END; type++)
		if (matches(pattern, event_name(type)))
			found = settings->types[type] = true;
	for (size_t i = 0; i < settings->definitions.count; i++)
		if (matches(pattern, state_definition_at(state, i)->name))
			found = settings->definitions.items[i] = true;
	if (found)
		return 0;
	error_set(err, "--event: no event is called '%s'; there are", pattern);
	for (unsigned type = 0; type < EVENT_TYPE_END; type++)
		error_set(err, "%s %s,", err->message, event_name(type));
	return fail(err, -EINVAL, "%s and the app:NAME that `lookback info` lists", err->message);
}

static int select_events(struct settings *settings, const struct state *state, struct error *err)
{
	while (state_definition_at(state, settings->definitions.count))
		if (!vec_push(&settings->definitions, false))
			return fail_memory(err);
	int r = 0;
	for (size_t i = 0; r == 0 && i < settings->events.count; i++)
		r = select_pattern(settings, state, settings->events.texts[i], err);
	return r;
}

static bool involves(const struct event *event, uint32_t id)
{
	uint32_t pid;
	if (event->tid == id || (event_pid(event, &pid) && pid == id))
		return true;
	return event_has_other(event) &&
	       (event->other_tid == id || (event->other_thread && event->other_thread->pid == id));
}

static bool is_selected(const struct settings *settings, const struct state *state,
			const struct event *event)
{
	if (settings->events.count &&
	    !(event->type == EVENT_APP ? settings->definitions.items[event->app.definition -
								     state_definition_at(state, 0)]
				       : settings->types[event->type]))
		return false;
	for (size_t i = 0; i < settings->pids.count; i++)
		if (involves(event, settings->pids.ids[i]))
			return true;
	return !settings->pids.count;
}

/* What a reader of the lines could not tell from them. */
static void say_limits(const struct reader *reader, uint64_t first_ns)
{
	const struct summary *summary = reader_summary(reader);
	struct stream_summary total = summary_total(summary);
	struct extent extent = reader_extent(reader);
	say_notices(summary);
	if (!first_ns && total.events)
		say("note: no event is selected; the snapshot runs from %s to %s",
		    seconds_text(extent.start_ns).text, seconds_text(extent.end_ns).text);
	if (first_ns && summary->complete_from_ns > summary->started_ns &&
	    first_ns < summary->complete_from_ns)
		say("note: before %s, some CPUs' events had been overwritten",
		    seconds_text(summary->complete_from_ns).text);
	const struct stream_summary *spans = &summary->streams[STREAM_SPANS];
	uint64_t programs_from_ns = GREATER(summary->streams[STREAM_APP].complete_from_ns,
					    spans->overwritten ? spans->complete_from_ns : 0);
	if (first_ns && first_ns < programs_from_ns)
		say("note: before %s, some programs' events had been overwritten",
		    seconds_text(programs_from_ns).text);
	if (total.lost)
		say("note: %s events were lost since the recorder started",
		    count_text(total.lost).text);
}

static int run(char **argv)
{
	AUTO_VALUE(settings_clear) struct settings settings = {0};
	struct arguments arguments = parse_arguments(&print_command, argv, &settings);
	AUTO(reader_free) struct reader *reader = open_snapshot(arguments.operands[0]);
	if (!reader)
		return EXIT_FAILURE;
	struct error err;
	if (select_events(&settings, reader_state(reader), &err) < 0) {
		report(&err);
		return EXIT_USAGE;
	}
	uint64_t from_ns = 0, to_ns = UINT64_MAX;
	if (moment_resolve(&settings.from, reader, &from_ns, &err) < 0 ||
	    moment_resolve(&settings.to, reader, &to_ns, &err) < 0)
		return report(&err);
	if (from_ns > to_ns) {
		say("--from (%s) is after --to (%s)", seconds_text(from_ns).text,
		    seconds_text(to_ns).text);
		return EXIT_USAGE;
	}
	reader_select(reader, from_ns, to_ns);

	struct event_output output = {&results, reader_state(reader), settings.wall};
	const struct event *event;
	uint64_t first_ns = 0;
	int r = 0;
	while (!results.error && (r = reader_next(reader, &event, &err)) == 0 && event) {
		if (!is_selected(&settings, output.state, event))
			continue;
		if (!first_ns)
			first_ns = event->time_ns;
		(arguments.json ? output_event_json : output_event_text)(&output, event);
	}
	if (r < 0)
		return report(&err);
	say_limits(reader, first_ns);
	say_unread(reader);
	return EXIT_SUCCESS;
}

#define AT(member) offsetof(struct settings, member)

static const struct option options[] = {
	{"pid", 'p', "PID,...",
	 "Only events of these processes or threads, with\nthe wake-ups of them and the switches to them",
	 set_ids, AT(pids)},
	{"event", 'e', "NAME,...", "Only these events: sched_switch, cpu:sample, 'app:*'",
	 set_events, AT(events)},
	{"from", 0, "TIME",
	 "From this time on: a printed time, +2s from the\nstart, or -2s from the end", set_moment,
	 AT(from)},
	{"to", 0, "TIME", "Up to and including this time", set_moment, AT(to)},
	{"wall", 0, NULL, "Show dates in UTC, not seconds since boot", set_flag, AT(wall)},
	{0},
};

const struct command print_command = {
	.name = "print",
	.summary = "Print a snapshot's events in time order",
	.operands = "FILE",
	.details =
		"Each line has the time, the CPU, the running task's name and PID/TID, the event\n"
		"and its fields. A stack follows its event, innermost first. ? means unknown.",
	.example =
		"sudo lookback print --from -2s --event cpu:sample \"$(sudo lookback snapshot)\"",
	.options = options,
	.least_operands = 1,
	.most_operands = 1,
	.run = run,
};
