/* The page's timeline: every switch around the stalls, and elsewhere how busy each lane was. */
#pragma once

#include "explain.h"
#include "export.h"
#include "json.h"

/* Writes the members `timeline` and `gaps`. Times are from the export's start. `first` may be NULL.
 */
int html_timeline(struct export *export, const struct findings *findings,
		  const struct explanation *first, struct json *json, struct error *err);

/* Whether any of it lies within the chosen times, and it is of a chosen task. */
bool stall_is_shown(const struct export *export, const struct explanation *explanation);
