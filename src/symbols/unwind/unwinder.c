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

const struct unwind_rule frame_pointer_rule = {
	.kind = RULE_INFERRED,
	.base = UNWIND_FP,
	.caller_offset = 16,
	.saved_at = {[UNWIND_FP] = -16, [UNWIND_RETURN] = -8}};

void unwind_return(struct unwind_frame *frame)
{
	frame->registers[UNWIND_IP] = without_signature(frame->registers[UNWIND_RETURN]);
	frame->ip_is_exact = frame->sp_is_least = false;
}

/*
 * With a link register, a frame pointer may point anywhere within its frame. So it leads to the
 * caller's frame pointer and not to its stack pointer, and the caller's table must go by the
 * former.
 */
static uint64_t caller_stack_pointer(const struct unwind_frame *frame,
				     const struct unwind_rule *rule)
{
	int frame_at = rule->saved_at[UNWIND_FP];
	if (frame->sp_is_least && rule->kind == RULE_EXACT && frame_at &&
	    rule->saved_at[UNWIND_RETURN] == frame_at + (int)sizeof(uint64_t))
		return frame->registers[UNWIND_FP] - (uint64_t)frame_at;
	return frame->registers[rule->base] + (uint64_t)rule->caller_offset;
}

enum unwind_result unwind_by_rule(struct unwind_frame *frame, const struct unwind_rule *rule)
{
	/* A chain of frame pointers ends in 0, but in other code the register may be 0 by chance.
	 */
	if (rule->kind == RULE_OUTERMOST ||
	    (rule->base == UNWIND_FP && !frame->registers[UNWIND_FP] && frame->position > 1))
		return UNWIND_OUTERMOST;
	uint64_t caller = caller_stack_pointer(frame, rule), ip;
	/* A frame that has made a call no longer has its own return address in the register. */
	if (rule->saved_at[UNWIND_RETURN]
		    ? !stack_copy_load(frame->copy,
				       caller + (uint64_t)rule->saved_at[UNWIND_RETURN], &ip)
		    : !HAS_LINK_REGISTER || !frame->ip_is_exact)
		return UNWIND_ENDED;
	/* One that is unknown becomes 0, which leads outside the copy if a later frame needs it. */
	for (size_t i = 0; i < UNWIND_REGISTERS; i++)
		if (rule->saved_at[i] &&
		    !stack_copy_load(frame->copy, caller + (uint64_t)rule->saved_at[i],
				     &frame->registers[i]))
			frame->registers[i] = 0;
	frame->registers[UNWIND_SP] = caller;
	bool sp_is_least =
		rule->kind == RULE_INFERRED && (rule->base == UNWIND_FP || frame->sp_is_least);
	unwind_return(frame);
	frame->sp_is_least = HAS_LINK_REGISTER && sp_is_least;
	return UNWIND_STEPPED;
}
