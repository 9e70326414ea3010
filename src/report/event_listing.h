/* Writes the chosen events of a recording in time order, for `print`. */
#pragma once

#include "reports.h"
#include "task_choice.h"

#define EVENT_PATTERNS_MAX 32

struct event_choice {
	/* With no patterns, all are chosen. */
	struct event_patterns {
		char texts[EVENT_PATTERNS_MAX][160];
		size_t count;
	} events;
	struct task_choice tasks;
	bool wall; /* show dates instead of seconds since boot */
};

/* Whether the pattern matches the whole name, or the part before or after its colon. */
bool event_name_matches(const char *pattern, const char *name);
int show_events(struct reader *reader, const struct event_choice *choice, bool is_json,
		struct error *err);
