/* Writes what is particular to a program's event: its name, its phase and its fields. */
#pragma once

#include "event.h"
#include "json.h"

void output_app_text(struct output *out, const struct event *event);
/* As members of the event's object. */
void output_app_json(struct json *json, const struct event *event);
