/* Writes events as lines of text or of JSON. This is the inner loop of `print`. */
#pragma once

#include "output.h"
#include "reader.h"
#include "units.h"

struct event_output {
	struct output *out;
	const struct reader *reader;
	bool wall; /* for text: show dates instead of seconds since boot */
	/* The latest second, ready to copy. */
	uint64_t second;
	size_t second_length;
	struct short_text second_text;
};

void output_event_text(struct event_output *output, const struct event *event);
void output_event_json(struct event_output *output, const struct event *event);
