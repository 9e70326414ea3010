/* Unwinds Go code, whose table gives the size of the frame at every instruction. */
#include "go_table.h"
#include "unwinder.h"

struct program_table {
	struct elf_file file;
	struct go_table table;
};

static enum unwind_result step(void *data, struct unwind_frame *frame)
{
	const struct program_table *program = data;
	struct go_function function;
	uint64_t address;
	if (!elf_address_of(&program->file, frame->place.offset, &address) ||
	    !go_function_at(&program->table, address, &function))
		return UNWIND_DECLINED;
	int32_t frame_bytes =
		go_value_at(&program->table, &function, function.frame_sizes, address);
	uint64_t top = frame->registers[UNWIND_SP] + (uint64_t)frame_bytes;
	if (function.ends_stack)
		return UNWIND_OUTERMOST;
	/* A link register is saved at the bottom of the frame, if there is one. */
	uint64_t slot = HAS_LINK_REGISTER ? frame->registers[UNWIND_SP] : top;
	if (frame_bytes < 0 ||
	    (HAS_LINK_REGISTER && !frame_bytes
		     ? !frame->ip_is_exact
		     : !stack_copy_load(frame->copy, slot, &frame->registers[UNWIND_RETURN])))
		return UNWIND_ENDED;
	/* The caller's frame pointer is just below the return address. */
	if (frame_bytes)
		stack_copy_load(frame->copy, slot - sizeof(uint64_t), &frame->registers[UNWIND_FP]);
	frame->registers[UNWIND_SP] = top + RETURN_POPS_BYTES;
	unwind_return(frame);
	return UNWIND_STEPPED;
}

static void *open_table(const struct elf_file *file)
{
	AUTO_FREE struct program_table *program = malloc(sizeof(*program));
	if (!program || !go_table_open(file, &program->table))
		return NULL;
	program->file = *file;
	return TAKE(program);
}

const struct unwinder go_unwinder = {
	.kinds = CODE_IN_FILE, .is_large = true, .open = open_table, .step = step, .close = free};
