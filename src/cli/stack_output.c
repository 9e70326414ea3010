#include "stack_output.h"

#include "elf_file.h"

#include <inttypes.h>

#define BRIEF_KERNEL_FRAMES 6
#define BRIEF_USER_FRAMES 16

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

void output_stack_text(struct output *out, const struct stack *stack, const struct state *state)
{
	struct frame frame;
	for (size_t i = stack_start(stack, state); stack_frame(stack, state, i, &frame); i++)
		output_frame_text(out, &frame);
}

void output_stack_json(struct json *json, const struct stack *stack, const struct state *state,
		       bool unknown)
{
	if (unknown && !stack_depth(stack)) {
		json_null(json, "stack");
		return;
	}
	struct frame frame;
	json_open(json, "stack", "[");
	for (size_t i = stack_start(stack, state); stack_frame(stack, state, i, &frame); i++)
		output_frame_json(json, &frame);
	json_close(json, "]");
}

/* Every wait and every system call goes through these. */
static bool goes_without_saying(const struct frame *frame)
{
	static const char *const names[] = {"__schedule", "schedule", "do_syscall_64",
					    "x64_sys_call", "entry_SYSCALL_64_after_hwframe"};
	for (size_t i = 0; frame->kernel && frame->symbol && i < ARRAY_SIZE(names); i++)
		if (strcmp(frame->symbol->name, names[i]) == 0)
			return true;
	return false;
}

static void output_frame_brief(struct output *out, const struct frame *frame, const char *indent)
{
	const char *path = frame_file(frame) ? frame_file(frame) : "?", *slash = strrchr(path, '/');
	const char *file = frame->kernel ? "kernel" : slash ? slash + 1 : path;
	if (frame->symbol)
		output_line(out, "%s%s [%s]", indent, frame->symbol->name,
			    *frame->symbol->module ? frame->symbol->module : file);
	else
		output_line(out, "%s0x%" PRIx64 " [%s]", indent,
			    frame_file(frame) ? frame->place.offset : frame->address, file);
}

void output_stack_brief(struct output *out, const struct stack *stack, const struct state *state,
			const char *indent)
{
	size_t shown[2] = {0},
	       most[2] = {BRIEF_USER_FRAMES,
			  stack->user_frames ? BRIEF_KERNEL_FRAMES : BRIEF_USER_FRAMES};
	struct frame frame;
	for (size_t i = stack_start(stack, state); stack_frame(stack, state, i, &frame); i++) {
		if (goes_without_saying(&frame) || shown[frame.kernel]++ > most[frame.kernel])
			continue;
		if (shown[frame.kernel] > most[frame.kernel])
			output_line(out, "%s...", indent);
		else
			output_frame_brief(out, &frame, indent);
	}
}
