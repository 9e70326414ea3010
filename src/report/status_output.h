/* Writes a running recorder's replies, which are lists of pairs. */
#pragma once

#include "pairs.h"
#include "reports.h"

#define RESTART_TEXT "these settings change only at the next start: %s"

void show_status(const struct bytes *reply, bool is_json);
/* One line for a finished snapshot. */
void json_saved(const struct bytes *result);
/* An object that describes the configuration file, and its latest reload. */
void json_config(struct json *json, const char *key, const struct bytes *reply);
