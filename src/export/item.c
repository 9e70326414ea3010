#include "item.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#define IDENTIFIER_MAX_BYTES 128

void item_begin(struct item *item, const char *name, uint64_t time_ns)
{
	item->name = name;
	item->time_ns = time_ns;
	item->cpu = item->pid = item->tid = ID_UNKNOWN;
	item->event = NULL;
	item->count = item->room_used = 0;
}

static struct value *add(struct item *item, const char *name, enum value_type type)
{
	struct value *value = &item->values[LESSER(item->count, VALUES_MAX - 1)];
	item->count += item->count < VALUES_MAX;
	*value = (struct value){name, type};
	return value;
}

void item_add_number(struct item *item, const char *name, enum value_type type, uint64_t bits)
{
	add(item, name, type)->bits = bits;
}

static const char *keep(struct item *item, const char *text, bool always)
{
	char *room = item->room + item->room_used;
	size_t size = sizeof(item->room) - item->room_used;
	if (size < 2)
		return "";
	const char *valid = text_as_utf8(text, room, size);
	if (valid == text && !always)
		return text;
	if (valid == text && snprintf(room, size, "%s", text) >= (int)size)
		*room = '\0';
	item->room_used += strlen(room) + 1;
	return room;
}

void item_add_text(struct item *item, const char *name, const char *text)
{
	if (text)
		add(item, name, VALUE_TEXT)->text = keep(item, text, false);
}

void item_end(struct item *item)
{
	uint64_t hash = hash_bytes(item_has_stack(item) + 2U * (item->cpu == ID_UNKNOWN),
				   item->name, strlen(item->name) + 1);
	for (const struct value *value = item->values; value < item->values + item->count; value++)
		hash = hash_bytes(hash + value->type + 8ULL * (value->list != NULL), value->name,
				  strlen(value->name) + 1);
	item->shape = hash;
}

/* The number that the kernel's sched_switch has for a state. */
static uint64_t kernel_task_state(enum task_state state)
{
	return state == TASK_STATE_IO_WAIT	     ? 1U << (TASK_STATE_BLOCKED - 1)
	       : state && state < TASK_STATE_IO_WAIT ? 1U << (state - 1)
						     : 0;
}

/* The scheduler's events keep the kernel's layout, with its words for what is not known. */
static void add_fields(struct item *item, const struct event *event)
{
	struct field fields[EVENT_FIELDS_MAX];
	size_t count = event_fields(event, fields);
	bool keeps_all = item_is_switch(item) || item_is_wakeup(item);
	for (const struct field *field = fields; field < fields + count; field++) {
		const char *name = field->name->text;
		if (field->kind == FIELD_NUMBER)
			item_add_number(item, name, VALUE_INT, (uint64_t)field->number);
		else if (event->type == EVENT_SWITCH && strcmp(name, "prev_state") == 0)
			item_add_number(item, name, VALUE_INT,
					kernel_task_state(event->prev.state));
		else if (field->kind != FIELD_UNKNOWN)
			item_add_text(item, name,
				      field->kind == FIELD_WORD	  ? field->word->text
				      : field->kind == FIELD_TEXT ? field->text
								  : field->thread->name);
		else if (keeps_all && strstr(name, "cpu"))
			item_add_number(item, name, VALUE_INT, UINT64_MAX);
		else if (keeps_all)
			item_add_text(item, name, strstr(name, "comm") ? UNKNOWN_NAME : "");
	}
}

static void add_app_values(struct item *item, const struct event *event)
{
	const struct definition *definition = event->app.definition;
	enum app_kind kind = shape_kind(definition->shape);
	if (shape_is_span(definition->shape))
		item_add_text(item, "phase",
			      kind == APP_BEGIN || kind == APP_ASYNC_BEGIN ? "begin" : "end");
	for (unsigned i = 0; shape_type(definition->shape, i); i++) {
		const struct app_value *own = &event->app.values[i];
		const char *name = definition->fields[i];
		if (own->type == APP_STRING) {
			item_add_text(item, name, own->text);
		} else if (own->type == APP_DOUBLE || own->type == APP_FLOAT) {
			struct value *value = add(item, name, VALUE_FLOAT);
			value->bits = own->bits;
			value->text = keep(item, app_float_text(own).text, true);
		} else {
			item_add_number(item, name,
					own->type == APP_INT	   ? VALUE_INT
					: own->type == APP_POINTER ? VALUE_ADDRESS
								   : VALUE_UINT,
					own->bits);
		}
	}
}

static void add_trace_values(struct item *item, const struct event *event)
{
	static const enum value_type types[TRACE_TYPE_END] = {
		[TRACE_INT] = VALUE_INT,	 [TRACE_UINT] = VALUE_UINT,
		[TRACE_BOOL] = VALUE_UINT,	 [TRACE_HEX] = VALUE_UINT,
		[TRACE_ADDRESS] = VALUE_ADDRESS, [TRACE_CODE] = VALUE_CODE,
		[TRACE_STRING] = VALUE_TEXT};
	const struct trace_definition *definition = event->trace.definition;
	for (size_t i = 0; i < definition->field_count; i++) {
		const struct trace_field *field = &definition->fields[i];
		struct trace_body items = trace_field_items(field, event->trace.body);
		if (!items.data)
			continue;
		struct trace_text room;
		struct value *value = add(item, field->name, types[field->facts.type]);
		if (value->type == VALUE_TEXT)
			value->text =
				keep(item, trace_string(field, event->trace.body, &room), true);
		else if (field->facts.place == PLACE_ONE)
			value->bits = trace_item(field, items.data);
		else
			*value = (struct value){.name = field->name,
						.type = value->type,
						.list = field,
						.items = items};
	}
}

void item_of_event(struct item *item, const struct reader *reader, const struct event *event)
{
	item_begin(item, reader_name(reader, event->name_id), event->time_ns);
	item->event = event;
	item->cpu = event->cpu;
	item->tid = event->tid;
	event_pid(event, &item->pid);
	if (event->type == EVENT_APP)
		add_app_values(item, event);
	else if (event->type == EVENT_TRACE)
		add_trace_values(item, event);
	else
		add_fields(item, event);
	if (item_is_switch(item) || item_is_wakeup(item))
		item->shape = event->type;
	else
		item_end(item);
}

void value_list_text(const struct value *list, struct bytes *text)
{
	bytes_printf(text, "[");
	for (size_t i = 0; i < value_length(list); i++) {
		uint64_t bits = value_at(list, i);
		if (list->type == VALUE_INT)
			bytes_printf(text, "%s%" PRId64, i ? "," : "", (int64_t)bits);
		else
			bytes_printf(text, list->type == VALUE_UINT ? "%s%" PRIu64 : "%s0x%" PRIx64,
				     i ? "," : "", bits);
	}
	bytes_printf(text, "]");
}

static bool has_identifier(const struct bytes *names, const char *name)
{
	for (size_t at = 0; at < names->size; at += strlen((const char *)names->data + at) + 1)
		if (strcmp((const char *)names->data + at, name) == 0)
			return true;
	return false;
}

size_t identifier_append(struct bytes *names, const char *name)
{
	char plain[IDENTIFIER_MAX_BYTES + 16] = "_";
	size_t length = !*name || isdigit((unsigned char)*name), offset = names->size;
	for (; *name && length < IDENTIFIER_MAX_BYTES; name++)
		plain[length++] = (char)(isalnum((unsigned char)*name) ? *name : '_');
	for (unsigned number = 2; has_identifier(names, plain); number++)
		snprintf(plain + length, sizeof(plain) - length, "_%u", number);
	bytes_append(names, plain, strlen(plain) + 1);
	return offset;
}
