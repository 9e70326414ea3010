/* Leads from a signal's handler to the code that the signal interrupted, where no table does. */
#include "unwind_files.h"

/* The kernel also makes a frame, with copies of two of the registers that it has saved. */
static bool is_in_signal_frame(const struct unwind_frame *frame, const uint64_t *saved)
{
	uint64_t base = frame->registers[UNWIND_FP], next, link;
	return stack_copy_load(frame->copy, base, &next) && next == saved[UNWIND_FP] &&
	       stack_copy_load(frame->copy, base + sizeof(next), &link) &&
	       link == saved[UNWIND_RETURN];
}

static enum unwind_result step(void *data, struct unwind_frame *frame)
{
	(void)data;
	uint64_t saved[UNWIND_REGISTERS];
	uint64_t address = frame->registers[UNWIND_SP] + SIGNAL_REGISTERS_OFFSET;
	if (!may_end_signal_handlers(&frame->place))
		return UNWIND_DECLINED;
	for (size_t i = 0; i < UNWIND_REGISTERS; i++)
		if (!stack_copy_load(frame->copy, address + i * sizeof(*saved), &saved[i]))
			return UNWIND_DECLINED;
	if (!is_in_signal_frame(frame, saved))
		return UNWIND_DECLINED;
	memcpy(frame->registers, saved, sizeof(saved));
	frame->ip_is_exact = true;
	frame->sp_is_least = false;
	return UNWIND_STEPPED;
}

const struct unwinder signal_frame_unwinder = {.kinds = CODE_IN_FILE, .step = step};
