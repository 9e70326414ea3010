#include "event_listing.h"

#include "event_output.h"

#include <fnmatch.h>

bool event_name_matches(const char *pattern, const char *name)
{
	size_t system_length = strcspn(name, ":");
	const char *rest = name + system_length + (name[system_length] == ':');
	return strcmp(pattern, name) == 0 || fnmatch(pattern, name, FNM_CASEFOLD) == 0 ||
	       fnmatch(pattern, rest, FNM_CASEFOLD) == 0 ||
	       (strncasecmp(pattern, name, system_length) == 0 && !pattern[system_length]);
}

/* Appends a byte for each name up to this one: whether a pattern selects it. */
static bool is_name_chosen(const struct event_patterns *patterns, const struct reader *reader,
			   uint32_t name_id, struct bytes *chosen)
{
	while (chosen->size <= name_id && !chosen->failed) {
		const char *name = reader_name(reader, (uint32_t)chosen->size);
		bool matches = false;
		for (size_t i = 0; i < patterns->count; i++)
			matches |= event_name_matches(patterns->texts[i], name);
		bytes_append(chosen, &matches, sizeof(matches));
	}
	return !chosen->failed && chosen->data[name_id];
}

static bool is_selected(const struct event_choice *choice, const struct reader *reader,
			const struct event *event, struct bytes *chosen)
{
	if ((choice->events.count &&
	     !is_name_chosen(&choice->events, reader, event->name_id, chosen)) ||
	    (event->type == EVENT_GAP && event->gap.is_head))
		return false;
	return choice_has_event(&choice->tasks, event);
}

/* Says which events are missing, since the printed lines do not show that. */
static void say_limits(const struct reader *reader, uint64_t first_ns)
{
	struct summary totals = reader_totals(reader);
	const struct summary *summary = &totals;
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
	const struct stream_summary *traced = &summary->streams[STREAM_TRACE];
	if (first_ns && traced->overwritten && first_ns < traced->complete_from_ns)
		say("note: before %s, some of ftrace's events had been overwritten",
		    seconds_text(traced->complete_from_ns).text);
	if (total.lost)
		say("note: %s lost since the recorder started",
		    counted_text(total.lost, "event").text);
}

int show_events(struct reader *reader, const struct event_choice *choice, bool is_json,
		struct error *err)
{
	AUTO_VALUE(bytes_clear) struct bytes chosen = {0};
	reader_mark_gaps(reader);
	struct event_output output = {.out = &results, .reader = reader, .wall = choice->wall};
	const struct event *event;
	uint64_t first_ns = 0;
	int r = 0;
	while (!results.error && (r = reader_next(reader, &event, err)) == 0 && event) {
		if (!is_selected(choice, reader, event, &chosen))
			continue;
		if (!first_ns)
			first_ns = event->time_ns;
		(is_json ? output_event_json : output_event_text)(&output, event);
	}
	if (r < 0 || chosen.failed)
		return r < 0 ? r : fail_memory(err);
	say_limits(reader, first_ns);
	say_unread(reader);
	return 0;
}
