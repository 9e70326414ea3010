#include "stack_search.h"

bool contains_any(const char *name, const char *const *parts)
{
	for (; name && *parts; parts++)
		if (strstr(name, *parts))
			return true;
	return false;
}

bool starts_with_any(const char *name, const char *const *prefixes)
{
	for (; name && *prefixes; prefixes++)
		if (strncmp(name, *prefixes, strlen(*prefixes)) == 0)
			return true;
	return false;
}

const char *innermost_kernel_function(const struct stack *stack, const struct state *state)
{
	struct frame frame;
	return stack && stack->kernel_frames && stack_frame(stack, state, 0, &frame)
		       ? frame.function
		       : NULL;
}

bool has_kernel_function(const struct stack *stack, const struct state *state,
			 const char *const *parts)
{
	struct frame frame;
	for (size_t i = 0; i < stack->kernel_frames && stack_frame(stack, state, i, &frame); i++)
		if (contains_any(frame.function, parts))
			return true;
	return false;
}

bool has_user_function(const struct stack *stack, const struct state *state,
		       const char *const *names)
{
	struct frame_walk walk = frame_walk_from(stack, state, stack->kernel_frames);
	for (const struct frame *frame; (frame = frame_next(&walk));)
		for (const char *const *name = names; frame->function && *name; name++)
			if (strcmp(frame->function, *name) == 0)
				return true;
	return false;
}
