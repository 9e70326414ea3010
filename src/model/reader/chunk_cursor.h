/* A position in one unpacked chunk, at its next event. It is part of the reader's inner loop. */
#pragma once

#include "ledger.h"
#include "name_table.h"
#include "part.h"

/* A file that is being read. */
struct open_part {
	struct part *part;
	size_t next_chunk, cursors;
	/* Its state is loaded only once it has an event that no other file has. */
	enum { NAMES_UNREAD, NAMES_READ, NAMES_LOST } names;
	/* The numbers of its events' names, by definition, and for calls by the function's symbol.
	 */
	VEC(uint32_t) app_names, trace_names;
	struct idmap call_names;
};

/* What all of a reader's cursors share. */
struct cursor_common {
	uint64_t from_ns;
	struct name_table names;
	struct ledger ledger;
	bool follows_all; /* else the ledger follows the stream `ftrace` alone */
	bool out_of_memory;
	uint64_t page_bytes[STREAM_END];
};

struct chunk_cursor {
	struct open_part *from;
	const struct chunk_header *chunk;
	struct bytes raw;
	size_t next_page;
	const struct page *page;
	struct record_walk walk;

	/* It is not unpacked, since other chunks have its events until the event's time. */
	bool is_deferred;
	uint64_t overlap_key;

	struct event event;
	bool is_known;
	uint32_t account;      /* in the ledger, or NO_INDEX */
	uint64_t events_after; /* its writer's count, with this event */

	struct thread unlisted; /* the idle task, or a program's thread as its page names it */
	const struct program *program; /* NULL for a kernel's page */
	struct program caller;	       /* of a function that the kernel timed */
	struct app_value values[APP_FIELDS_MAX];
};

/* Numbers the names that a loaded file defines. */
bool open_part_init(struct open_part *open, struct part *part, struct name_table *names);
void open_part_clear(struct open_part *open);

bool chunk_cursor_turn_page(struct cursor_common *common, struct chunk_cursor *cursor);
bool chunk_cursor_decode_defined(struct cursor_common *common, struct chunk_cursor *cursor,
				 struct record *record);

/* False at the end of the chunk. */
static inline bool chunk_cursor_advance(struct cursor_common *common, struct chunk_cursor *cursor)
{
	for (;;) {
		struct record record;
		int r = record_next(&cursor->walk, &record);
		if (r > 0) {
			cursor->events_after++;
			if (record.time < common->from_ns) {
				if (cursor->account != NO_INDEX)
					ledger_pass(&common->ledger, cursor->account,
						    &cursor->page->header, cursor->events_after,
						    record.time, &cursor->from->part->summary);
				continue;
			}
			unsigned stream = cursor->page->header.stream;
			if (stream != STREAM_SCHED && !stream_is(stream, STREAM_HAS_EVENT_ROWS)) {
				cursor->is_known =
					chunk_cursor_decode_defined(common, cursor, &record);
			} else {
				cursor->is_known =
					event_decode(cursor->page, &record, &cursor->event);
				cursor->event.name_id = cursor->event.type;
			}
			return true;
		}
		if (r < 0)
			snapshot_file_note(cursor->from->part->file, cursor->chunk->offset,
					   "a record is malformed");
		if (!chunk_cursor_turn_page(common, cursor))
			return false;
	}
}

/* Fills in the event's tasks. */
static inline void chunk_cursor_find_threads(struct chunk_cursor *cursor)
{
	struct event *event = &cursor->event;
	const struct state *state = event->state = cursor->from->part->state;
	event->thread =
		event->tid ? state_thread(state, event->tid, event->time_ns) : &cursor->unlisted;
	event->other_thread = !event_has_other(event) ? NULL
			      : event->other_tid
				      ? state_thread(state, event->other_tid, event->time_ns)
				      : &cursor->unlisted;
	if (event->type == EVENT_TRACE)
		event->stack.pid = event->thread ? event->thread->pid : ID_UNKNOWN;
	/* The kernel has vouched for the program's pid. Its word on the thread must fit that. */
	if (!cursor->program ||
	    (event->thread && event->thread->pid == cursor->program->facts.pid &&
	     event->thread->named))
		return;
	if (event->thread && event->thread->pid != cursor->program->facts.pid)
		event->tid = ID_UNKNOWN;
	event->thread = &cursor->unlisted;
}
