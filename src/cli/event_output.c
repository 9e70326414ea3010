#include "event_output.h"

#include "app_output.h"
#include "clocks.h"
#include "elf_file.h"
#include "json.h"

/* More than a line needs without its foreign text. */
#define LINE_BYTES 1024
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

HOT char *put_name(struct output *out, char *at, const struct thread *thread, bool json)
{
	if (thread->plain) {
		memcpy(at, thread->name, sizeof(thread->name));
		return at + thread->name_length;
	}
	/* LINE_BYTES covers every name of a line in its longest escaped form, so nothing is
	 * flushed. */
	output_advance(out, at);
	(json ? output_json_text : output_text)(out, thread->name);
	return output_room(out, 0);
}

HOT char *put_time(struct event_output *output, char *at, uint64_t time_ns)
{
	if (output->wall)
		time_ns = state_wall_ns(output->state, time_ns);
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
	at = field->kind == FIELD_WORD ? put_label(at, field->word)
				       : put_name(out, at, field->thread, json);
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

static const char *frame_file(const struct frame *frame)
{
	return frame->place.file ? frame->place.file->path : NULL;
}

static void output_frame_text(struct output *out, const struct frame *frame)
{
	output_raw(out, "    ");
	output_hex(out, frame->address);
	output_raw(out, " ");
	if (frame->symbol) {
		output_text(out, frame->symbol->name);
		output_raw(out, "+");
		output_hex(out, frame->place.offset - frame->symbol->start);
	} else {
		output_raw(out, "?");
	}
	output_raw(out, " (");
	if (frame->symbol && *frame->symbol->module) {
		output_raw(out, "[");
		output_text(out, frame->symbol->module);
		output_raw(out, "]");
	} else if (frame_file(frame)) {
		output_text(out, frame_file(frame));
	}
	if (!frame->symbol) {
		if (frame_file(frame) && !frame->kernel) {
			output_raw(out, "+");
			output_hex(out, frame->place.offset);
		}
		output_raw(out, frame_file(frame) ? ": " : "");
		output_text(out, frame_unknown_reason(frame));
	}
	output_raw(out, ")\n");
}

void output_event_text(struct event_output *output, const struct event *event)
{
	struct output *out = output->out;
	char *at = put_time(output, output_room(out, LINE_BYTES), event->time_ns);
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
	at = put_fields(out, put_label(at, event_label(event->type)), event, false);
	output_advance(out, put_string(at, "\n"));
	struct frame frame;
	for (size_t i = 0; event_has_stack(event) && event_frame(event, output->state, i, &frame);
	     i++)
		output_frame_text(out, &frame);
}

static void output_frame_json(struct json *json, const struct frame *frame)
{
	const struct symbol *symbol = frame->symbol;
	const struct mapped_file *file = frame->place.file;
	bool in_module = symbol && *symbol->module;
	/* Kernel code without a symbol may be a module's, and then the kernel's id is not its id.
	 */
	bool has_id =
		file && file->identity.build_id_bytes && (!frame->kernel || (symbol && !in_module));
	json_open(json, NULL, "{");
	json_string(json, "function", symbol ? symbol->name : NULL);
	json_number_if(json, "function_offset", symbol,
		       symbol ? frame->place.offset - symbol->start : 0);
	json_address(json, "address", frame->address);
	json_bool(json, "kernel", frame->kernel);
	json_string(json, "binary", frame_file(frame));
	json_string(json, "module", in_module ? symbol->module : NULL);
	json_string(json, "build_id", has_id ? build_id_text(&file->identity).text : NULL);
	if (file && !frame->kernel)
		json_address(json, "file_offset", frame->place.offset);
	else
		json_null(json, "file_offset");
	json_string(json, "problem", symbol ? NULL : frame_unknown_reason(frame));
	json_close(json, "}");
}

void output_event_json(struct event_output *output, const struct event *event)
{
	struct output *out = output->out;
	uint64_t wall_ns = state_wall_ns(output->state, event->time_ns);
	uint32_t pid;
	char *at = put_string(output_room(out, LINE_BYTES), "{\"time_ns\":");
	at = put_string(put_number(at, event->time_ns), ",\"wall_ns\":");
	at = wall_ns ? put_number(at, wall_ns) : put_string(at, "null");
	at = put_string(put_id(put_string(at, ",\"cpu\":"), event->cpu, "null"), ",\"pid\":");
	at = event_pid(event, &pid) ? put_number(at, pid) : put_string(at, "null");
	at = put_string(put_id(put_string(at, ",\"tid\":"), event->tid, "null"), ",\"comm\":");
	struct field comm = task_name_field(NULL, event->thread);
	at = put_value(out, at, &comm, true);
	struct json json = {out, .depth = 1, .needs_comma = true};
	if (event->type == EVENT_APP) {
		output_advance(out, at);
		output_app_json(&json, event);
		json_close(&json, "}");
		return;
	}
	at = put_string(at, ",\"event\":\"");
	at = put_string(put_label(at, event_label(event->type)), "\",\"fields\":{");
	output_advance(out, put_string(put_fields(out, at, event, true), "}"));
	if (event_has_stack(event)) {
		struct frame frame;
		json_open(&json, "stack", "[");
		for (size_t i = 0; event_frame(event, output->state, i, &frame); i++)
			output_frame_json(&json, &frame);
		json_close(&json, "]");
	}
	output_raw(out, "}\n");
}
