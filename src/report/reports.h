/* Pieces of output that several commands share. */
#pragma once

#include "console.h"
#include "reader.h"

#define SLABS_BEFORE_TEXT \
	"about %s slab objects existed before the first event, going by /proc/slabinfo"
#define UNVERIFIED_TEXT "unverified: any program could have put such pages in its memory"

/* When it ends, or "unknown". */
struct short_text end_date(const struct summary *summary);
/* "unknown" for NULL. */
const char *or_unknown(const char *text);

/* The recorder's machine, scope, rate, skipped runs and notices, as members of the open object. */
void json_recorder(struct json *json, const struct summary *summary);
void json_notices(struct json *json, const struct summary *summary);
/* These print nothing if there are none. */
void row_of_rules(const struct slow_rules *rules);
void row_of_skipped_runs(const struct skipped_runs *skipped);
/* "to the last event", for a reach as JSON has it. */
struct short_text reach_text(const char *reach);

/* What the recorder could not record. */
void say_notices(const struct summary *summary);
/* Warns of what the reader had to pass over: damage, and records of a newer lookback. */
void say_unread(const struct reader *reader);
void say_unread_of(const struct unread *unread);
