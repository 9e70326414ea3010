#include "event_output.h"

#include "app_output.h"
#include "clocks.h"
#include "stack_output.h"
#include "trace_output.h"

/* More than a line needs without its foreign text. */
#define LINE_BYTES 2048
#define IDS_WIDTH 16
#define DATE_WIDTH 30

/* Always inlined, so that `json` and the lengths of literals are constants. */
#define HOT static inline __attribute__((always_inline))

/* The hot functions keep their position in `at`, and hand it back around calls that use `out`. */
HOT char *put_string(char *at, const char *text)
{
	return put_bytes(at, text, strlen(text));
}

HOT char *put_id(char *at, uint32_t id, const char *unknown)
{
	return id == ID_UNKNOWN ? put_string(at, unknown) : put_number(at, id);
}

HOT char *put_signed(char *at, int64_t value)
{
	*at = '-';
	return put_number(at + (value < 0), value < 0 ? -(uint64_t)value : (uint64_t)value);
}

/* Fills up to a column, with one space at least. It may scribble on up to 32 bytes beyond. */
HOT char *pad(char *at, const char *from, size_t width)
{
	memset(at, ' ', 32);
	size_t length = (size_t)(at - from);
	return at + (length < width ? width - length : 1);
}

/* LINE_BYTES covers every name of a line in its longest escaped form, so nothing is flushed. */
static char *put_foreign(struct output *out, const char *at, const char *text, bool json)
{
	output_advance(out, at);
	(json ? output_json_text : output_text)(out, text);
	return output_room(out, 0);
}

HOT char *put_name(struct output *out, char *at, const struct thread *thread, bool json)
{
	if (thread->plain) {
		memcpy(at, thread->name, sizeof(thread->name));
		return at + thread->name_length;
	}
	return put_foreign(out, at, thread->name, json);
}

HOT char *put_time(struct event_output *output, char *at, const struct event *event)
{
	uint64_t time_ns =
		output->wall ? state_wall_ns(event->state, event->time_ns) : event->time_ns;
	if (output->wall && !time_ns)
		return pad(put_string(at, "unknown"), at, DATE_WIDTH);
	uint64_t second = time_ns / NS_PER_S;
	if (second != output->second || !output->second_length) {
		output->second = second;
		output->second_text =
			output->wall ? date_text(time_ns, true) : seconds_text(time_ns);
		output->second_length = strcspn(output->second_text.text, ".") + 1;
	}
	memcpy(at, output->second_text.text, 32);
	at = put_nine_digits(at + output->second_length, time_ns % NS_PER_S);
	*at = 'Z';
	return at + output->wall;
}

HOT char *put_value(struct output *out, char *at, const struct field *field, bool json)
{
	if (field->kind == FIELD_NUMBER)
		return put_signed(at, field->number);
	if (field->kind == FIELD_UNKNOWN)
		return put_string(at, json ? "null" : "?");
	*at = '"';
	at += json;
	at = field->kind == FIELD_WORD	      ? put_label(at, field->word)
	     : field->kind == FIELD_TASK_NAME ? put_name(out, at, field->thread, json)
					      : put_foreign(out, at, field->text, json);
	*at = '"';
	return at + json;
}

HOT char *put_fields(struct output *out, char *at, const struct event *event, bool json)
{
	struct field fields[EVENT_FIELDS_MAX];
	size_t count = event_fields(event, fields);
	for (size_t i = 0; i < count; i++) {
		if (json && i)
			*at++ = ',';
		*at++ = json ? '"' : ' ';
		at = put_string(put_label(at, fields[i].name), json ? "\":" : "=");
		at = put_value(out, at, &fields[i], json);
	}
	return at;
}

void output_event_text(struct event_output *output, const struct event *event)
{
	struct output *out = output->out;
	char *at = put_time(output, output_room(out, LINE_BYTES), event);
	at = put_string(at, " [");
	at = event->cpu < 1000 ? put_digits(at, spread_digits(event->cpu), 3)
			       : put_id(at, event->cpu, " ? ");
	char *column = at = put_string(at, "] ");
	at = event->thread && event->thread->named ? put_name(out, at, event->thread, false)
						   : put_string(at, "?");
	column = at = pad(at, column, TASK_NAME_BYTES);
	uint32_t pid;
	at = event_pid(event, &pid) ? put_number(at, pid) : put_string(at, "?");
	at = pad(put_id(put_string(at, "/"), event->tid, "?"), column, IDS_WIDTH);
	if (event->type == EVENT_APP) {
		output_advance(out, at);
		output_app_text(out, event);
		return;
	}
	if (event->type == EVENT_TRACE) {
		output_advance(out, at);
		output_trace_text(out, reader_name(output->reader, event->name_id), event);
	} else {
		at = put_fields(out, put_label(at, event_label(event->type)), event, false);
		output_advance(out, put_string(at, "\n"));
	}
	if (event_has_stack(event))
		output_stack_text(out, &event->stack, event->state);
}

void output_event_json(struct event_output *output, const struct event *event)
{
	struct output *out = output->out;
	uint64_t wall_ns = state_wall_ns(event->state, event->time_ns);
	uint32_t pid;
	char *at = put_string(output_room(out, LINE_BYTES), "{\"time_ns\":");
	at = put_string(put_number(at, event->time_ns), ",\"wall_ns\":");
	at = wall_ns ? put_number(at, wall_ns) : put_string(at, "null");
	at = put_string(put_id(put_string(at, ",\"cpu\":"), event->cpu, "null"), ",\"pid\":");
	at = event_pid(event, &pid) ? put_number(at, pid) : put_string(at, "null");
	at = put_string(put_id(put_string(at, ",\"tid\":"), event->tid, "null"), ",\"comm\":");
	struct field comm = task_name_field(NULL, event->thread);
	at = put_value(out, at, &comm, true);
	struct json json = {.out = out, .depth = 1, .needs_comma = true};
	if (event->type == EVENT_APP) {
		output_advance(out, at);
		output_app_json(&json, event);
		json_close(&json, "}");
		return;
	}
	if (event->type == EVENT_TRACE) {
		output_advance(out, at);
		output_trace_json(&json, reader_name(output->reader, event->name_id), event);
	} else {
		at = put_string(at, ",\"event\":\"");
		at = put_string(put_label(at, event_label(event->type)), "\",\"fields\":{");
		output_advance(out, put_string(put_fields(out, at, event, true), "}"));
	}
	if (event->type == EVENT_SAMPLE ||
	    (event_has_stack(event) && !stack_is_empty(&event->stack)))
		output_stack_json(&json, &event->stack, event->state);
	output_raw(out, "}\n");
}
