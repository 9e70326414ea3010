#include "stack.h"

#include <stdio.h>

#define TRACER_FRAMES_MAX 6

bool stack_frame(const struct stack *stack, const struct state *state, size_t index,
		 struct frame *ret)
{
	if (index >= stack_depth(stack))
		return false;
	uint64_t address;
	memcpy(&address, stack->frames + index * sizeof(address), sizeof(address));
	bool is_return = index != 0 && index != stack->kernel_frames;
	if (is_return && !address)
		return false;
	ret->kernel = index < stack->kernel_frames;
	ret->has_address = true;
	ret->address = address;
	ret->place = ret->kernel ? state_kernel_place(state, address - is_return)
				 : state_user_place(state, stack->pid, address - is_return,
						    stack->time_ns);
	ret->lookup_offset = ret->place.offset;
	ret->place.offset += is_return;
	ret->symbol = ret->place.file ? state_symbol(state, ret->place.file->identity.id,
						     ret->lookup_offset, stack->time_ns)
				      : NULL;
	ret->function = ret->symbol ? ret->symbol->name : NULL;
	ret->location = NULL;
	return true;
}

struct frame_walk frame_walk_from(const struct stack *stack, const struct state *state,
				  size_t first)
{
	return (struct frame_walk){.stack = stack,
				   .state = state,
				   .index = first,
				   .is_plain =
					   !stack->located_frames && !state_has_locations(state)};
}

static const struct frame *locate(struct frame *frame, const struct location *location)
{
	frame->location = location;
	frame->function = location ? location->function : frame->function;
	return frame;
}

const struct frame *frame_next_located(struct frame_walk *walk)
{
	const struct stack *stack = walk->stack;
	struct frame *frame = &walk->frame;
	if (frame_is_inlined(frame))
		return locate(frame, frame->location->caller);
	while (walk->located < stack->located_frames) {
		struct located_frame next = stack_located_frame(stack, walk->located);
		size_t index = (size_t)stack->kernel_frames + next.position;
		if (index > walk->index)
			break;
		walk->located++;
		if (index == walk->index && next.has_address) {
			walk->of_address = state_location(walk->state, next.location_id);
		} else if (index == walk->index) {
			*frame = (struct frame){0};
			return locate(frame, state_location(walk->state, next.location_id));
		}
	}
	if (!stack_frame(stack, walk->state, walk->index, frame))
		return NULL;
	walk->index++;
	if (walk->of_address)
		return locate(frame, TAKE(walk->of_address));
	/* A module's address means different code at different times. */
	if (!frame->place.file || (frame->kernel && (!frame->symbol || *frame->symbol->module)))
		return frame;
	return locate(frame, state_code_location(walk->state, frame->place.file->identity.id,
						 frame->lookup_offset));
}

static bool is_tracer(const struct symbol *symbol)
{
	static const char *const prefixes[] = {"bpf_trace_run",
					       "__bpf_trace_",
					       "__traceiter_",
					       "trace_event_raw_event_",
					       "trace_event_buffer_commit",
					       "ftrace_syscall_e",
					       "trace_syscall_e"};
	for (size_t i = 0; symbol && i < ARRAY_SIZE(prefixes); i++)
		if (strncmp(symbol->name, prefixes[i], strlen(prefixes[i])) == 0)
			return true;
	return false;
}

size_t stack_start(const struct stack *stack, const struct state *state)
{
	size_t start = 0;
	struct frame frame;
	for (size_t i = 0;
	     stack->from_tracepoint && i < LESSER(stack->kernel_frames, TRACER_FRAMES_MAX) &&
	     stack_frame(stack, state, i, &frame);
	     i++)
		if (is_tracer(frame.symbol))
			start = i + 1;
	return start;
}

struct frame_list stack_resolve(const struct stack *stack, const struct state *state)
{
	struct frame_walk walk = frame_walk_from(stack, state, stack_start(stack, state)),
			  counting = walk;
	size_t count = 0;
	while (frame_next(&counting))
		count++;
	struct frame_list list = {.frames = calloc(count + 1, sizeof(struct frame))};
	while (list.frames && frame_next(&walk))
		list.frames[list.count++] = walk.frame;
	return list;
}

struct frame kernel_frame(const struct state *state, uint64_t address, uint64_t time_ns)
{
	struct stack stack = {
		.frames = (const uint8_t *)&address, .time_ns = time_ns, .kernel_frames = 1};
	struct frame frame = {0};
	stack_frame(&stack, state, 0, &frame);
	return frame;
}

struct source_text frame_source_text(const struct frame *frame)
{
	struct source_text source = {""};
	const struct location *location = frame->location;
	if (location && location->file)
		snprintf(source.text, sizeof(source.text), " (%.*s%s%.0u)", NAME_MAX,
			 basename(location->file), location->line ? ":" : "", location->line);
	return source;
}

const char *frame_unknown_reason(const struct frame *frame)
{
	if (!frame->has_address)
		return "its location is missing from the file";
	if (!frame->place.mapped)
		return "no mapping is known here";
	if (!frame->place.file)
		return frame->kernel ? "the kernel's symbols are missing" : "code without a file";
	return frame->place.file->no_symbols ? frame->place.file->no_symbols : "no symbol here";
}

bool is_system_library(const char *path)
{
	static const char *const prefixes[] = {"libc.so",     "libc-",	   "libpthread", "ld-linux",
					       "ld-musl",     "libstdc++", "libc++",	 "libgcc_s",
					       "liblookback", "[vdso]"};
	const char *slash = strrchr(path, '/');
	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		if (strncmp(slash ? slash + 1 : path, prefixes[i], strlen(prefixes[i])) == 0)
			return true;
	return false;
}
