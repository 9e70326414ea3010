#include "chunk_cursor.h"

#include "formatted.h"

#include <stdio.h>

bool open_part_init(struct open_part *open, struct part *part, struct name_table *names)
{
	open->part = part;
	open->names = NAMES_READ;
	for (const struct definition *definition;
	     (definition = state_definition_at(part->state, open->app_names.count));) {
		uint32_t number = name_table_add(names, definition->name);
		if (number == NO_INDEX || !vec_push(&open->app_names, number))
			return false;
	}
	vec_each(definition, &state_trace_catalog(part->state)->definitions) {
		uint32_t number = name_table_add(names, definition->is_call ? FUNCTION_PREFIX "?"
									    : definition->name);
		if (number == NO_INDEX || !vec_push(&open->trace_names, number))
			return false;
	}
	return true;
}

void open_part_clear(struct open_part *open)
{
	vec_clear(&open->app_names);
	vec_clear(&open->trace_names);
	idmap_clear(&open->call_names);
}

static void meet_writer(struct chunk_cursor *cursor)
{
	const struct page_header *header = &cursor->page->header;
	struct thread *thread = &cursor->unlisted;
	bool is_app = header->stream == STREAM_APP;
	cursor->program = is_app ? state_program(cursor->from->part->state, header->ring_id) : NULL;
	if (is_app)
		snprintf(thread->name, sizeof(thread->name), "%.15s", header->name);
	else
		snprintf(thread->name, sizeof(thread->name), "swapper/%u",
			 header->writer % 10000000);
	thread->pid = cursor->program ? cursor->program->facts.pid : 0;
	thread->name_length = (uint8_t)strlen(thread->name);
	thread->named = thread->name_length && thread->pid != ID_UNKNOWN;
	thread->plain = text_is_plain(thread->name);
}

static void enter_page(struct cursor_common *common, struct chunk_cursor *cursor)
{
	const struct page_header *header = &cursor->page->header;
	cursor->walk = page_records(cursor->page);
	cursor->events_after = header->events_before;
	cursor->account = NO_INDEX;
	meet_writer(cursor);
	if (header->stream >= STREAM_END)
		return;
	common->page_bytes[header->stream] += PAGE_BYTES;
	if (common->follows_all || header->stream == STREAM_TRACE) {
		cursor->account = ledger_account(&common->ledger, header);
		common->out_of_memory |= cursor->account == NO_INDEX;
	}
}

bool chunk_cursor_turn_page(struct cursor_common *common, struct chunk_cursor *cursor)
{
	while (cursor->next_page < cursor->raw.size / PAGE_BYTES) {
		cursor->page = (const struct page *)cursor->raw.data + cursor->next_page++;
		if (page_is_valid(cursor->page) &&
		    cursor->page->header.writer == cursor->chunk->writer) {
			enter_page(common, cursor);
			return true;
		}
		snapshot_file_note(cursor->from->part->file, cursor->chunk->offset,
				   "a page is malformed");
	}
	return false;
}

static bool decode_app(struct chunk_cursor *cursor, const struct record *record)
{
	const struct state *state = cursor->from->part->state;
	const struct definition *definition =
		state_definition(state, cursor->page->header.ring_id, record->type);
	if (!definition)
		return false;
	cursor->event = (struct event){.type = EVENT_APP,
				       .time_ns = record->time,
				       .cpu = ID_UNKNOWN,
				       .tid = cursor->page->header.writer,
				       .app = {.program = cursor->program,
					       .definition = definition,
					       .values = cursor->values}};
	cursor->event.name_id =
		cursor->from->app_names.items[definition - state_definition_at(state, 0)];
	return app_values_decode(definition->shape, record->body, cursor->values);
}

/* The kernel has written the record, so it has a CPU, and says whose it is. */
static bool decode_span(struct chunk_cursor *cursor, struct record *record)
{
	struct span_caller caller;
	if (!cursor_copy(&record->body, &caller, sizeof(caller)) || !decode_app(cursor, record))
		return false;
	cursor->caller.facts.pid = caller.pid;
	cursor->event.app.program = &cursor->caller;
	cursor->event.cpu = cursor->page->header.writer;
	cursor->event.tid = caller.tid;
	return true;
}

static void name_call(struct cursor_common *common, struct chunk_cursor *cursor)
{
	struct event *event = &cursor->event;
	uint64_t address;
	if (!trace_number(event->trace.definition->fields, event->trace.body, &address))
		return;
	const struct symbol *symbol =
		state_symbol(cursor->from->part->state, KERNEL_FILE_ID, address, event->time_ns);
	if (!symbol)
		return;
	uint32_t number = idmap_get(&cursor->from->call_names, (uintptr_t)symbol);
	if (number == NO_INDEX) {
		number = name_table_add(&common->names,
					formatted(FUNCTION_PREFIX "%s", symbol->name).text);
		common->out_of_memory |=
			number == NO_INDEX ||
			!idmap_put(&cursor->from->call_names, (uintptr_t)symbol, number);
	}
	event->name_id = number;
}

bool chunk_cursor_decode_defined(struct cursor_common *common, struct chunk_cursor *cursor,
				 struct record *record)
{
	unsigned stream = cursor->page->header.stream;
	cursor->event.time_ns = record->time;
	if (record->tag != TAG_SIZED)
		return false;
	if (stream == STREAM_APP)
		return cursor->program && decode_app(cursor, record);
	if (stream == STREAM_SPANS)
		return decode_span(cursor, record);
	const struct trace_catalog *catalog = state_trace_catalog(cursor->from->part->state);
	if (stream != STREAM_TRACE ||
	    !event_decode_trace(cursor->page, record, catalog, &cursor->event))
		return false;
	cursor->event.name_id =
		cursor->from->trace_names
			.items[cursor->event.trace.definition - catalog->definitions.items];
	if (cursor->event.trace.definition->is_call)
		name_call(common, cursor);
	return true;
}
