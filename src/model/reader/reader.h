/*
 * Reads a recording's events in time order, each once: those of a snapshot, of a segment, or of a
 * run's whole folder. Its memory does not grow with their number.
 */
#pragma once

#include "event.h"
#include "part.h"

struct reader;

/* A damaged file opens if any part of it is intact; see reader_damage(). */
int reader_open(const char *path, struct reader **ret, struct error *err);
void reader_free(struct reader *reader);
DEFINE_AUTO(struct reader *, reader_free)

/* Limits the events to these times, inclusive. Call it before reader_next(). */
void reader_select(struct reader *reader, uint64_t from_ns, uint64_t to_ns);
/* Starts again, with these streams alone: a bit for each. Damage may then be counted twice. */
void reader_rewind(struct reader *reader, unsigned streams);
/* From now on, yields an EVENT_GAP wherever a writer's events are missing, if only partly in the
 * selection. */
void reader_mark_gaps(struct reader *reader);
/* Steps to the next event. *ret is borrowed until the next call, and NULL at the end. */
int reader_next(struct reader *reader, const struct event **ret, struct error *err);

/* The name that an event's `name_id` stands for. Those of the fixed types are numbered as the
 * types are. NULL past the last that has been met; the main file's are known from the start. */
const char *reader_name(const struct reader *reader, uint32_t name_id);

const struct parts *reader_parts(const struct reader *reader);
/* The main file's; an event has its own file's state. The summary is all zeros if it is lost. */
const struct summary *reader_summary(const struct reader *reader);
const struct state *reader_state(const struct reader *reader);
struct extent reader_extent(const struct reader *reader);
/* Whether it ends in a segment that is not finished, whose writers may end at different times. */
bool reader_ends_abruptly(const struct reader *reader);

/* The rest is of what has been read so far, and complete after the last event. */
struct damage reader_damage(const struct reader *reader);
/* The main file's summary, with the figures of the whole recording. */
struct summary reader_totals(const struct reader *reader);
uint64_t reader_page_bytes(const struct reader *reader, enum stream stream);
/* Events in chunks that are missing or damaged. */
uint64_t reader_unreadable_events(const struct reader *reader);

/* What it had to pass over, as a value that can outlive it. */
struct unread {
	struct damage damage;
	uint64_t unreadable_events, unknown_records;
};

struct unread reader_unread(const struct reader *reader);
