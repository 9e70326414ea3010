/*
 * Unwinds compiled code by its .eh_frame. libdw finds each frame's rules, and this applies them.
 * libdwfl would do both, but reads every file anew for each process, and goes by what is mapped now
 * instead of what was mapped then.
 */
#include "unwinder.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#define OPERANDS_MAX 16

struct tables {
	struct elf_file file;
	Dwarf_CFI *rules;
};

struct walk {
	const struct unwind_frame *frame;
	uint64_t frame_address;
};

static bool register_plus(const struct walk *walk, uint64_t number, uint64_t offset, uint64_t *ret)
{
	if (number < UNWIND_REGISTERS)
		*ret = walk->frame->registers[number] + offset;
	return number < UNWIND_REGISTERS;
}

/* For an operation that takes nothing from the stack. */
static bool produce(const struct walk *walk, const Dwarf_Op *op, uint64_t *ret)
{
	if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31)
		return register_plus(walk, op->atom - DW_OP_breg0, op->number, ret);
	if (op->atom == DW_OP_bregx || op->atom == DW_OP_regx)
		return register_plus(walk, op->number, op->atom == DW_OP_bregx ? op->number2 : 0,
				     ret);
	if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31)
		*ret = op->atom - DW_OP_lit0;
	else if (op->atom >= DW_OP_const1u && op->atom <= DW_OP_consts)
		*ret = op->number;
	else if (op->atom == DW_OP_call_frame_cfa)
		*ret = walk->frame_address;
	else
		return false;
	return true;
}

/* Applies those binary operations that compilers, linkers and assembly use in practice. */
static bool combine(uint8_t atom, uint64_t *left, uint64_t right)
{
	switch (atom) {
	case DW_OP_plus:
		*left += right;
		return true;
	case DW_OP_minus:
		*left -= right;
		return true;
	case DW_OP_mul:
		*left *= right;
		return true;
	case DW_OP_and:
		*left &= right;
		return true;
	case DW_OP_shl:
		*left <<= right % 64;
		return true;
	case DW_OP_ge:
		*left = (int64_t)*left >= (int64_t)right;
		return true;
	default:
		return false;
	}
}

static bool evaluate(const struct walk *walk, const Dwarf_Op *ops, size_t count, uint64_t *ret)
{
	uint64_t operands[OPERANDS_MAX] = {0};
	size_t depth = 0;
	for (const Dwarf_Op *op = ops; op < ops + count && op->atom != DW_OP_stack_value; op++) {
		if (depth < OPERANDS_MAX && produce(walk, op, &operands[depth])) {
			depth++;
		} else if (depth && op->atom == DW_OP_plus_uconst) {
			operands[depth - 1] += op->number;
		} else if (depth && op->atom == DW_OP_deref) {
			if (!stack_copy_load(walk->frame->copy, operands[depth - 1],
					     &operands[depth - 1]))
				return false;
		} else if (depth >= 2 &&
			   combine(op->atom, &operands[depth - 2], operands[depth - 1])) {
			depth--;
		} else {
			return false;
		}
	}
	if (depth)
		*ret = operands[depth - 1];
	return depth;
}

/* Returns 1 with the caller's value, 0 if the frame has no rule for it, or -1. */
static int restore(const struct walk *walk, Dwarf_Frame *rules, int number, uint64_t *ret)
{
	Dwarf_Op room[3], *ops;
	size_t count;
	if (dwarf_frame_register(rules, number, room, &ops, &count) < 0)
		return -1;
	if (!count)
		return 0;
	bool is_value =
		ops[count - 1].atom == DW_OP_stack_value || ops[count - 1].atom == DW_OP_regx;
	return evaluate(walk, ops, count, ret) &&
			       (is_value || stack_copy_load(walk->frame->copy, *ret, ret))
		       ? 1
		       : -1;
}

static bool fits_rule(uint64_t offset)
{
	return (int16_t)offset == (int64_t)offset;
}

/* Nearly all frames are a register plus an offset, and have the registers saved within them. */
static struct unwind_rule simple_rule(Dwarf_Frame *rules)
{
	Dwarf_Op room[3], *ops;
	size_t count;
	bool is_signal;
	if (dwarf_frame_info(rules, NULL, NULL, &is_signal) != UNWIND_RETURN || is_signal ||
	    dwarf_frame_cfa(rules, &ops, &count) < 0 || count != 1 || ops->atom != DW_OP_bregx ||
	    ops->number >= UNWIND_REGISTERS || ops->number2 > INT32_MAX)
		return (struct unwind_rule){0};
	struct unwind_rule rule = {.kind = RULE_EXACT,
				   .base = (uint8_t)ops->number,
				   .caller_offset = (int32_t)ops->number2};
	for (int number = 0; number < UNWIND_REGISTERS; number++) {
		if (dwarf_frame_register(rules, number, room, &ops, &count) < 0)
			return (struct unwind_rule){0};
		/* Without operations it is undefined, or if they are NULL, unchanged. */
		if (number == UNWIND_RETURN && !count && (ops || !HAS_LINK_REGISTER))
			rule.kind = RULE_OUTERMOST;
		if (!count ||
		    (number == UNWIND_SP && count == 2 && ops[1].atom == DW_OP_stack_value))
			continue;
		if (count != 2 || ops[0].atom != DW_OP_call_frame_cfa ||
		    ops[1].atom != DW_OP_plus_uconst || !fits_rule(ops[1].number))
			return (struct unwind_rule){0};
		rule.saved_at[number] = (int16_t)ops[1].number;
	}
	return rule;
}

static enum unwind_result step(void *data, struct unwind_frame *frame)
{
	const struct tables *tables = data;
	AUTO_FREE Dwarf_Frame *rules = NULL;
	uint64_t address;
	if (!elf_address_of(&tables->file, frame->place.offset, &address) ||
	    dwarf_cfi_addrframe(tables->rules, address, &rules) != 0)
		return UNWIND_DECLINED;
	frame->rule = simple_rule(rules);
	if (frame->rule.kind)
		return unwind_by_rule(frame, &frame->rule);
	Dwarf_Op *ops;
	size_t count;
	struct walk walk = {.frame = frame};
	struct unwind_frame caller = *frame;
	bool is_signal;
	int column = dwarf_frame_info(rules, NULL, NULL, &is_signal);
	if (column < 0 || column >= UNWIND_REGISTERS || dwarf_frame_cfa(rules, &ops, &count) < 0 ||
	    !evaluate(&walk, ops, count, &walk.frame_address))
		return UNWIND_ENDED;
	uint64_t ip = frame->registers[column];
	int found = restore(&walk, rules, column, &ip);
	if (found < 0 || (!found && (column == UNWIND_IP || !frame->ip_is_exact)))
		return UNWIND_ENDED;
	caller.registers[UNWIND_SP] = walk.frame_address;
	/* One that is unknown becomes 0, which leads outside the copy if a later frame needs it. */
	for (int number = 0; number < UNWIND_REGISTERS; number++)
		if (restore(&walk, rules, number, &caller.registers[number]) < 0)
			caller.registers[number] = 0;
	caller.registers[UNWIND_IP] = without_signature(ip);
	caller.ip_is_exact = is_signal;
	caller.sp_is_least = false;
	*frame = caller;
	return UNWIND_STEPPED;
}

static void *open_tables(const struct elf_file *file)
{
	AUTO_FREE struct tables *tables = malloc(sizeof(*tables));
	if (tables)
		*tables = (struct tables){.file = *file, .rules = dwarf_getcfi_elf(file->elf)};
	return tables && tables->rules ? TAKE(tables) : NULL;
}

static void close_tables(void *data)
{
	dwarf_cfi_end(((struct tables *)data)->rules);
	free(data);
}

const struct unwinder eh_frame_unwinder = {
	.kinds = CODE_IN_FILE, .open = open_tables, .step = step, .close = close_tables};
