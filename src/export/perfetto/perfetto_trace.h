/* A Perfetto trace that is being written: its packets, its tracks, and the marks on those. */
#pragma once

#include "item.h"
#include "perfetto_fields.h"
#include "protobuf.h"

/* Set `out`. A lack of memory stays in `pending`. */
struct perfetto_trace {
	struct output *out;
	struct bytes pending, list_text;
	struct idmap depths; /* of the open slices of each track that has been described */
};

/* Other tracks get a hash. */
enum { OWN_TRACK = 1, TRIGGER_TRACK, STALLS_TRACK };
enum track_kind { OF_PROCESS, OF_THREAD, OF_SPAN, OF_COUNTER };

struct track {
	enum track_kind kind;
	uint64_t uuid, parent;
	const char *name;
	uint32_t pid, tid;
};

struct mark {
	enum mark_type type;
	uint64_t time_ns, track;
	const char *name;
	const struct value *values;
	size_t count;
	uint64_t flow; /* unless it is 0, an arrow leads to the next mark that has the same */
};

/* Its fields go into `pending`. A time of 0 is none. */
size_t perfetto_open_packet(struct perfetto_trace *trace, uint64_t time_ns);
void perfetto_close_packet(struct perfetto_trace *trace, size_t packet);
/* NULL for a number. It lasts until the next call. */
const char *perfetto_text_of(struct perfetto_trace *trace, const struct value *value);
/* The name may be NULL. */
struct track perfetto_thread_track(uint32_t pid, uint32_t tid, const char *name);
/* Writes the track if it is new. Returns its uuid. */
uint64_t perfetto_describe(struct perfetto_trace *trace, struct track track);
void perfetto_mark(struct perfetto_trace *trace, struct mark mark);
/* Writes a slice that begins with this mark. */
void perfetto_slice(struct perfetto_trace *trace, struct mark begin, uint64_t end_ns);
void perfetto_trace_clear(struct perfetto_trace *trace);
