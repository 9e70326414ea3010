/* Writes stacks, as lines of text or as JSON. */
#pragma once

#include "json.h"
#include "stack.h"

/* One line for each frame, with its address and source. */
void output_stack_text(struct output *out, const struct stack *stack, const struct state *state);
/* The member `stack`, an array of frames. */
void output_stack_json(struct json *json, const struct stack *stack, const struct state *state);
/* The same, but null if there is no stack. */
void output_frames_json(struct json *json, struct frame_list list);
/* Names alone, and of the kernel's frames only those that say most. */
void output_frames_brief(struct output *out, struct frame_list list, const char *indent);
