#include "stack_search.h"

bool has_kernel_function(const struct stack *stack, const struct state *state,
			 const char *const *parts)
{
	struct frame frame;
	for (size_t i = 0; i < stack->kernel_frames && stack_frame(stack, state, i, &frame); i++)
		for (const char *const *part = parts; frame.symbol && *part; part++)
			if (strstr(frame.symbol->name, *part))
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
