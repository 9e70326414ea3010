/* Reads a snapshot's events in time order. Its memory does not grow with their number. */
#pragma once

#include "event.h"
#include "snapshot_file.h"
#include "summary.h"

struct reader;

/* A damaged file opens if any part of it is intact; see reader_damage(). */
int reader_open(const char *path, struct reader **ret, struct error *err);
void reader_free(struct reader *reader);
DEFINE_AUTO(struct reader *, reader_free)

/* Limits the events to these times, inclusive. Call it before reader_next(). */
void reader_select(struct reader *reader, uint64_t from_ns, uint64_t to_ns);
/* Starts again, with these streams alone: a bit for each. Reading one twice counts its damage
 * twice. */
void reader_rewind(struct reader *reader, unsigned streams);
/* Steps to the next event. *ret is borrowed until the next call, and NULL at the end. */
int reader_next(struct reader *reader, const struct event **ret, struct error *err);

/* These are borrowed from the reader. The summary is all zeros if the file has lost it. */
const struct summary *reader_summary(const struct reader *reader);
const struct state *reader_state(const struct reader *reader);
/* The damage met so far; complete once the last event has been read. */
const struct damage *reader_damage(const struct reader *reader);

struct extent {
	uint64_t start_ns, end_ns;
	uint64_t file_bytes;
};
struct extent reader_extent(const struct reader *reader);

/* Of the chunks read so far: the bytes of a stream's pages, and the records passed over. */
uint64_t reader_page_bytes(const struct reader *reader, enum stream stream);
uint64_t reader_unknown_records(const struct reader *reader);
/* Events in chunks that are missing, or have been found damaged so far. */
uint64_t reader_unreadable_events(const struct reader *reader);
