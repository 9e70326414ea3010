/* Writes the name and the fields of an event that came through ftrace. */
#pragma once

#include "event.h"
#include "json.h"

/* Up to the end of the line. */
void output_trace_text(struct output *out, const char *name, const struct event *event);
/* As members of the open object. */
void output_trace_json(struct json *json, const char *name, const struct event *event);
