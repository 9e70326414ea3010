#include "trace_event.h"

#include "cleanup.h"
#include "formatted.h"

#include <inttypes.h>

/* These limits bound what printing one event can cost. */
#define FIELDS_MAX 256
#define LABELS_MAX 4096

static bool is_sound(const struct trace_field_facts *facts)
{
	return facts->type && facts->type < TRACE_TYPE_END && facts->place < PLACE_END &&
	       facts->item_bytes <= sizeof(uint64_t) && __builtin_popcount(facts->item_bytes) == 1;
}

bool trace_catalog_add(struct trace_catalog *catalog, const struct state_record *record)
{
	if (record->type == STATE_LABEL)
		return vec_push(&catalog->labels,
				(struct trace_label){record->label.table_id, record->label.value,
						     record->text[0], catalog->labels.count});
	if (record->type == STATE_TRACE_EVENT) {
		catalog->last_id = record->trace_event.id;
		return idmap_push(&catalog->by_id, catalog->last_id, &catalog->definitions,
				  (struct trace_definition){
					  record->text[0], record->text[1], .id = catalog->last_id,
					  .is_call = strcmp(record->text[0], FUNCTION_EVENT) == 0});
	}
	const struct trace_field_facts *facts = &record->trace_field;
	struct trace_definition *last =
		vec_at(&catalog->definitions, catalog->definitions.count - 1);
	if (record->type == STATE_PROBE) {
		if (last && record->probe.event_id == catalog->last_id)
			last->probe = (__typeof__(last->probe)){
				.binary = record->text[0],
				.build_id = record->text[1],
				.check = LESSER(record->probe.check, CHECK_MISMATCHED)};
		return true;
	}
	if (!last || facts->event_id != catalog->last_id || last->field_count == FIELDS_MAX ||
	    !is_sound(facts))
		return true;
	if (!vec_push(&catalog->fields, (struct trace_field){*facts, record->text[0]}))
		return false;
	last->field_count++;
	last->has_code |= facts->type == TRACE_CODE;
	return true;
}

static int by_table(const void *left, const void *right)
{
	const struct trace_label *a = left, *b = right;
	return COMPARE(a->table_id, b->table_id) ?: COMPARE(a->order, b->order);
}

void trace_catalog_finish(struct trace_catalog *catalog)
{
	vec_sort(&catalog->labels, by_table);
	const struct trace_label *labels = catalog->labels.items;
	vec_each(field, &catalog->fields) {
		uint64_t id = field->facts.labels_id;
		size_t first = bisect(i, 0, catalog->labels.count, labels[i].table_id < id);
		size_t end = bisect(i, first, catalog->labels.count, labels[i].table_id == id);
		field->labels = vec_at(&catalog->labels, first);
		field->label_count = LESSER(end - first, LABELS_MAX);
	}
	size_t next = 0;
	vec_each(definition, &catalog->definitions) {
		definition->fields = vec_at(&catalog->fields, next);
		next += definition->field_count;
	}
}

void trace_catalog_clear(struct trace_catalog *catalog)
{
	vec_clear(&catalog->definitions);
	vec_clear(&catalog->fields);
	vec_clear(&catalog->labels);
	idmap_clear(&catalog->by_id);
}

const struct trace_definition *trace_definition_named(const struct trace_catalog *catalog,
						      const char *name)
{
	vec_each(definition, &catalog->definitions)
		if (strcmp(definition->name, name) == 0)
			return definition;
	return NULL;
}

const struct trace_field *trace_field_named(const struct trace_definition *definition,
					    const char *name)
{
	for (size_t i = 0; i < definition->field_count; i++)
		if (strcmp(definition->fields[i].name, name) == 0)
			return &definition->fields[i];
	return NULL;
}

static struct trace_body slice(struct trace_body body, size_t offset, size_t bytes)
{
	return offset + bytes <= body.bytes ? (struct trace_body){body.data + offset, bytes}
					    : (struct trace_body){0};
}

/* The kernel does not say when a probe's fetch faults, and leaves old bytes in the field. */
static bool fetch_faulted(const struct trace_field_facts *facts, struct trace_body body)
{
	for (size_t i = 0; i < facts->pointer_count; i++) {
		uint64_t pointer = 0;
		struct trace_body held =
			slice(body, facts->pointers_offset + i * sizeof(pointer), sizeof(pointer));
		if (held.data)
			memcpy(&pointer, held.data, sizeof(pointer));
		/* Null, or an error's number. */
		if (pointer + PAGE_BYTES < 2ULL * PAGE_BYTES)
			return true;
	}
	return false;
}

struct trace_body trace_field_items(const struct trace_field *field, struct trace_body body)
{
	const struct trace_field_facts *facts = &field->facts;
	if (fetch_faulted(facts, body))
		return (struct trace_body){0};
	if (facts->place == PLACE_ONE)
		return slice(body, facts->offset, facts->item_bytes);
	if (facts->place == PLACE_ARRAY)
		return slice(body, facts->offset, facts->bytes);
	if (facts->place == PLACE_REST)
		return slice(body, facts->offset, body.bytes - LESSER(facts->offset, body.bytes));
	uint16_t where[2];
	struct trace_body pointer = slice(body, facts->offset, sizeof(where));
	if (!pointer.data)
		return pointer;
	memcpy(where, pointer.data, sizeof(where));
	if (facts->is_fetched && !where[1])
		return (struct trace_body){0};
	return slice(body,
		     where[0] +
			     (facts->place == PLACE_RELATIVE ? facts->offset + sizeof(where) : 0),
		     where[1]);
}

uint64_t trace_item(const struct trace_field *field, const uint8_t *item)
{
	uint64_t value = 0;
	if (field->facts.item_bytes == sizeof(value))
		memcpy(&value, item, sizeof(value));
	else
		memcpy(&value, item, field->facts.item_bytes);
	uint64_t sign =
		field->facts.type == TRACE_INT ? 1ULL << (8 * field->facts.item_bytes - 1) : 0;
	return (value ^ sign) - sign;
}

bool trace_number(const struct trace_field *field, struct trace_body body, uint64_t *ret)
{
	if (!field || field->facts.place != PLACE_ONE ||
	    field->facts.offset + (size_t)field->facts.item_bytes > body.bytes ||
	    fetch_faulted(&field->facts, body))
		return false;
	*ret = trace_item(field, body.data + field->facts.offset);
	return true;
}

const char *trace_string(const struct trace_field *field, struct trace_body body,
			 struct trace_text *room)
{
	struct trace_body items = field ? trace_field_items(field, body) : (struct trace_body){0};
	if (!items.data)
		return NULL;
	*(char *)mempcpy(room->text, items.data,
			 strnlen((const char *)items.data,
				 LESSER(items.bytes, sizeof(room->text) - 1))) = '\0';
	return room->text;
}

static size_t add_flag(struct trace_text *room, size_t used, const char *text)
{
	if (used)
		room->text[used++] = '|';
	size_t length = strnlen(text, sizeof(room->text) - 1 - used);
	*(char *)mempcpy(room->text + used, text, length) = '\0';
	return LESSER(used + length, sizeof(room->text) - 2);
}

const char *trace_label(const struct trace_field *field, uint64_t value, struct trace_text *room)
{
	uint64_t width = UINT64_MAX >> (64 - 8 * field->facts.item_bytes);
	size_t used = 0;
	value &= width;
	for (size_t i = 0; i < field->label_count; i++) {
		uint64_t known = field->labels[i].value & width;
		if (!field->facts.labels_are_flags && known == value)
			return field->labels[i].text;
		if (field->facts.labels_are_flags && known && (value & known) == known) {
			used = add_flag(room, used, field->labels[i].text);
			value &= ~known;
		}
	}
	if (used && value)
		add_flag(room, used, formatted("%#" PRIx64, value).text);
	return used ? room->text : NULL;
}
