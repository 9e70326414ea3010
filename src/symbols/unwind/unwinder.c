#include "unwinder.h"

#include "location_records.h"
#include "stack.h"

#include <stdio.h>

bool stack_copy_load(const struct stack_copy *copy, uint64_t address, uint64_t *ret)
{
	struct cursor memory = cursor_over(copy->bytes.data, copy->bytes.size);
	return cursor_take(&memory, address - copy->address) &&
	       cursor_copy(&memory, ret, sizeof(*ret));
}

static void add_located(struct unwind_frame *frame, uint64_t location_id, bool has_address)
{
	struct unwound *result = frame->result;
	result->located[result->located_count++] =
		(struct located_frame){.location_id = location_id,
				       .position = frame->position,
				       .has_address = has_address};
}

static uint64_t emit(struct unwound *result, const struct location *location)
{
	return location_emit(location, &result->emitted, result->emit, result->context);
}

void unwind_add_id(struct unwind_frame *frame, uint64_t location_id, bool has_address)
{
	/* The last place is kept for the mark that says that there were more. */
	if (frame->result && frame->result->located_count + 1 < LOCATED_FRAMES_MAX)
		add_located(frame, location_id, has_address);
	else
		unwind_add_mark(frame, MARK_OF_CUT);
}

void unwind_add_location(struct unwind_frame *frame, const struct location *location,
			 bool has_address)
{
	if (frame->result)
		unwind_add_id(frame, emit(frame->result, location), has_address);
}

void unwind_add_mark(struct unwind_frame *frame, const char *mark)
{
	struct location location = {.function = mark, .language = MARK_LANGUAGE};
	if (frame->result && frame->result->located_count < LOCATED_FRAMES_MAX)
		add_located(frame, emit(frame->result, &location), false);
}

const struct unwind_rule frame_pointer_rule = {.kind = RULE_INFERRED,
					       .base = UNWIND_FP,
					       .caller_offset = 16,
					       .saved_at = {[UNWIND_FP] = -16, [UNWIND_IP] = -8}};

enum unwind_result unwind_by_rule(struct unwind_frame *frame, const struct unwind_rule *rule)
{
	/* A chain of frame pointers ends in 0, but in other code the register may be 0 by chance.
	 */
	if (rule->kind == RULE_OUTERMOST ||
	    (rule->base == UNWIND_FP && !frame->registers[UNWIND_FP] && frame->position > 1))
		return UNWIND_OUTERMOST;
	uint64_t caller = frame->registers[rule->base] + (uint64_t)rule->caller_offset, ip;
	if (!stack_copy_load(frame->copy, caller + (uint64_t)rule->saved_at[UNWIND_IP], &ip))
		return UNWIND_ENDED;
	/* One that is unknown becomes 0, which leads outside the copy if a later frame needs it. */
	for (size_t i = 0; i < UNWIND_REGISTERS; i++)
		if (rule->saved_at[i] &&
		    !stack_copy_load(frame->copy, caller + (uint64_t)rule->saved_at[i],
				     &frame->registers[i]))
			frame->registers[i] = 0;
	frame->registers[UNWIND_SP] = caller;
	frame->ip_is_exact = false;
	return UNWIND_STEPPED;
}
