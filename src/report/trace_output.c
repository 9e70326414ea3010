#include "trace_output.h"

static void output_item(struct output *out, const struct trace_field *field, uint64_t value,
			bool json)
{
	enum trace_type type = field->facts.type;
	bool is_address = type == TRACE_ADDRESS || type == TRACE_CODE;
	output_raw(out, json && is_address ? "\"" : "");
	if (is_address || (type == TRACE_HEX && !json))
		output_hex(out, value);
	else if (type == TRACE_INT)
		output_signed(out, (int64_t)value);
	else if (type == TRACE_BOOL)
		output_raw(out, value ? "true" : "false");
	else
		output_number(out, value);
	output_raw(out, json && is_address ? "\"" : "");
}

static void output_value(struct output *out, const struct trace_field *field,
			 struct trace_body body, bool json)
{
	struct trace_body items = trace_field_items(field, body);
	struct trace_text room;
	if (!items.data) {
		output_raw(out, json ? "null" : "?");
	} else if (field->facts.type == TRACE_STRING) {
		output_raw(out, "\"");
		output_json_text(out, trace_string(field, body, &room));
		output_raw(out, "\"");
	} else if (field->facts.place == PLACE_ONE) {
		output_item(out, field, trace_item(field, items.data), json);
	} else {
		output_raw(out, "[");
		for (size_t at = 0; at + field->facts.item_bytes <= items.bytes;
		     at += field->facts.item_bytes) {
			output_raw(out, at ? "," : "");
			output_item(out, field, trace_item(field, items.data + at), json);
		}
		output_raw(out, "]");
	}
}

/* What a field's value is called. All zeros if it has no name. */
struct meaning {
	const char *text, *module;
	uint64_t offset;
};

static struct meaning meaning_of(const struct trace_field *field, const struct event *event,
				 struct trace_text *room)
{
	uint64_t value;
	if ((field->facts.type != TRACE_CODE && !field->label_count) ||
	    !trace_number(field, event->trace.body, &value))
		return (struct meaning){0};
	if (field->facts.type != TRACE_CODE)
		return (struct meaning){trace_label(field, value, room), ""};
	const struct symbol *symbol =
		state_symbol(event->state, KERNEL_FILE_ID, value, event->time_ns);
	return symbol ? (struct meaning){.text = symbol->name,
					 .module = symbol->module,
					 .offset = value - symbol->start}
		      : (struct meaning){0};
}

/* "ext4_readdir+0x4c [ext4]" */
static void output_meaning(struct output *out, struct meaning meaning,
			   void (*output_foreign)(struct output *, const char *))
{
	output_foreign(out, meaning.text);
	if (meaning.offset) {
		output_raw(out, "+");
		output_hex(out, meaning.offset);
	}
	if (*meaning.module) {
		output_raw(out, " [");
		output_foreign(out, meaning.module);
		output_raw(out, "]");
	}
}

void output_trace_text(struct output *out, const char *name, const struct event *event)
{
	const struct trace_definition *definition = event->trace.definition;
	output_text(out, name);
	for (size_t i = 0; i < definition->field_count; i++) {
		const struct trace_field *field = &definition->fields[i];
		struct trace_text room;
		struct meaning meaning = meaning_of(field, event, &room);
		output_raw(out, " ");
		output_text(out, field->name);
		output_raw(out, "=");
		if (meaning.text)
			output_meaning(out, meaning, output_text);
		else
			output_value(out, field, event->trace.body, false);
	}
	output_raw(out, "\n");
}

void output_trace_json(struct json *json, const char *name, const struct event *event)
{
	const struct trace_definition *definition = event->trace.definition;
	json_string(json, "event", name);
	if (definition->probe.binary)
		json_string(json, "binary", definition->probe.binary);
	json_open(json, "fields", "{");
	for (size_t i = 0; i < definition->field_count; i++) {
		json_foreign_key(json, definition->fields[i].name);
		output_value(json->out, &definition->fields[i], event->trace.body, true);
	}
	json_close(json, "}");

	bool has_labels = false;
	for (size_t i = 0; i < definition->field_count; i++) {
		struct trace_text room;
		struct meaning meaning = meaning_of(&definition->fields[i], event, &room);
		if (!meaning.text)
			continue;
		if (!has_labels)
			json_open(json, "labels", "{");
		has_labels = true;
		json_foreign_key(json, definition->fields[i].name);
		output_raw(json->out, "\"");
		output_meaning(json->out, meaning, output_json_text);
		output_raw(json->out, "\"");
	}
	if (has_labels)
		json_close(json, "}");
}
