#include "stack_output.h"

#include "elf_file.h"

#include <inttypes.h>

#define BRIEF_KERNEL_FRAMES 6
#define BRIEF_USER_FRAMES 16
/* Of a runtime's own functions, only the innermost tell what the program's code had it do. */
#define BRIEF_RUNTIME_FRAMES 3

static const char *frame_binary(const struct frame *frame)
{
	return frame->place.file ? frame->place.file->path : NULL;
}

/* What stands in the place of a binary for a named frame that has none of its own; else NULL. */
static const char *frame_origin(const struct frame *frame)
{
	if (!frame->location || (frame->place.file && !frame_is_inlined(frame)))
		return NULL;
	return frame_is_inlined(frame)	    ? "inlined"
	       : *frame->location->language ? frame->location->language
					    : "no file";
}

static void output_frame_text(struct output *out, const struct frame *frame)
{
	output_raw(out, "    ");
	if (frame->has_address)
		output_hex(out, frame->address);
	else
		output_raw(out, "-");
	output_raw(out, " ");
	output_text(out, frame->function ? frame->function : "?");
	if (frame->symbol && !frame_is_inlined(frame)) {
		output_raw(out, "+");
		output_hex(out, frame->place.offset - frame->symbol->start);
	}
	output_raw(out, " (");
	if (frame_origin(frame)) {
		output_text(out, frame_origin(frame));
	} else if (frame->symbol && *frame->symbol->module) {
		output_raw(out, "[");
		output_text(out, frame->symbol->module);
		output_raw(out, "]");
	} else if (frame_binary(frame)) {
		output_text(out, frame_binary(frame));
	}
	if (!frame->function) {
		if (frame_binary(frame) && !frame->kernel) {
			output_raw(out, "+");
			output_hex(out, frame->place.offset);
		}
		output_raw(out, frame_binary(frame) ? ": " : "");
		output_text(out, frame_unknown_reason(frame));
	}
	output_raw(out, ")");
	if (frame->location && frame->location->file) {
		output_raw(out, " at ");
		output_text(out, frame->location->file);
		if (frame->location->line) {
			output_raw(out, ":");
			output_number(out, frame->location->line);
		}
	}
	output_raw(out, "\n");
}

static void output_location_json(struct json *json, const struct location *location)
{
	if (location->file)
		json_string(json, "file", location->file);
	if (location->line)
		json_number(json, "line", location->line);
	json_bool(json, "inlined", location->caller);
	if (*location->language)
		json_string(json, "language", location->language);
}

static void output_frame_json(struct json *json, const struct frame *frame)
{
	const struct symbol *symbol = frame->symbol;
	const struct mapped_file *file = frame->place.file;
	bool in_module = symbol && *symbol->module;
	/* Kernel code without a symbol may be a module's, which has another build-id. */
	bool has_id =
		file && file->identity.build_id_bytes && (!frame->kernel || (symbol && !in_module));
	json_open(json, NULL, "{");
	json_string(json, "function", frame->function);
	json_number_if(json, "function_offset", symbol && !frame_is_inlined(frame),
		       symbol ? frame->place.offset - symbol->start : 0);
	if (frame->has_address)
		json_address(json, "address", frame->address);
	else
		json_null(json, "address");
	json_bool(json, "kernel", frame->kernel);
	json_string(json, "binary", frame_binary(frame));
	json_string(json, "module", in_module ? symbol->module : NULL);
	json_string(json, "build_id", has_id ? build_id_text(&file->identity).text : NULL);
	if (file && !frame->kernel)
		json_address(json, "file_offset", frame->place.offset);
	else
		json_null(json, "file_offset");
	json_string(json, "problem", frame->function ? NULL : frame_unknown_reason(frame));
	if (frame->location)
		output_location_json(json, frame->location);
	json_close(json, "}");
}

void output_stack_text(struct output *out, const struct stack *stack, const struct state *state)
{
	struct frame_walk walk = frame_walk_from(stack, state, stack_start(stack, state));
	for (const struct frame *frame; (frame = frame_next(&walk));)
		output_frame_text(out, frame);
}

void output_stack_json(struct json *json, const struct stack *stack, const struct state *state)
{
	struct frame_walk walk = frame_walk_from(stack, state, stack_start(stack, state));
	json_open(json, "stack", "[");
	for (const struct frame *frame; (frame = frame_next(&walk));)
		output_frame_json(json, frame);
	json_close(json, "]");
}

void output_frames_json(struct json *json, struct frame_list list)
{
	if (!list.frames) {
		json_null(json, "stack");
		return;
	}
	json_open(json, "stack", "[");
	for (size_t i = 0; i < list.count; i++)
		output_frame_json(json, &list.frames[i]);
	json_close(json, "]");
}

/* Every wait and every system call goes through these. */
static bool is_in_every_stack(const struct frame *frame)
{
	const char *name = frame->kernel && frame->function ? frame->function : "";
	return strcmp(name, "__schedule") == 0 || strcmp(name, "schedule") == 0 ||
	       is_system_call_entry(name);
}

static void output_frame_brief(struct output *out, const struct frame *frame, const char *indent)
{
	const char *path = frame_binary(frame) ? frame_binary(frame) : "?",
		   *slash = strrchr(path, '/');
	const char *file = frame->kernel ? "kernel" : slash ? slash + 1 : path;
	if (frame->symbol && *frame->symbol->module)
		file = frame->symbol->module;
	if (frame_is_mark(frame))
		output_line(out, "%s%s", indent, frame->function);
	else if (frame->function || !frame->has_address)
		output_line(out, "%s%s%s [%s]", indent, frame->function ?: "?",
			    frame_source_text(frame).text, frame_origin(frame) ?: file);
	else
		output_line(out, "%s0x%" PRIx64 " [%s]", indent,
			    frame_binary(frame) ? frame->place.offset : frame->address, file);
}

void output_frames_brief(struct output *out, struct frame_list list, const char *indent)
{
	bool has_user = list.count && !list.frames[list.count - 1].kernel;
	size_t shown[2] = {0},
	       most[2] = {BRIEF_USER_FRAMES, has_user ? BRIEF_KERNEL_FRAMES : BRIEF_USER_FRAMES};
	bool is_managed = false;
	for (size_t i = 0; i < list.count; i++)
		is_managed |= frame_is_managed(&list.frames[i]);
	for (size_t i = 0, runtime_frames = 0; i < list.count; i++) {
		const struct frame *frame = &list.frames[i];
		if (frame_is_managed(frame))
			runtime_frames = BRIEF_RUNTIME_FRAMES;
		else if (is_managed && !frame->kernel && !frame_is_mark(frame) &&
			 (!frame->function || runtime_frames++ >= BRIEF_RUNTIME_FRAMES))
			continue;
		if (is_in_every_stack(frame) || shown[frame->kernel]++ > most[frame->kernel])
			continue;
		if (shown[frame->kernel] > most[frame->kernel])
			output_line(out, "%s...", indent);
		else
			output_frame_brief(out, frame, indent);
	}
}
