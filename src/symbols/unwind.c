/*
 * libdw finds each frame's rules, and this applies them. libdwfl would do both, but reads every
 * file anew for each process, and goes by what is mapped now instead of what was mapped then.
 */
#include "unwind.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#define OPERANDS_MAX 16

struct unwind_file {
	struct elf_file elf;
	Dwarf_CFI *tables; /* NULL if it has none, or is gone */
};

struct walk {
	const struct stack_copy *copy;
	uint64_t registers[UNWIND_REGISTERS];
	uint64_t frame_address;
	bool ip_is_exact; /* as opposed to a return address */
};

static bool load(const struct stack_copy *copy, uint64_t address, uint64_t *ret)
{
	struct cursor memory = cursor_over(copy->bytes.data, copy->bytes.size);
	return cursor_take(&memory, address - copy->address) &&
	       cursor_copy(&memory, ret, sizeof(*ret));
}

static bool register_plus(const struct walk *walk, uint64_t number, uint64_t offset, uint64_t *ret)
{
	if (number < UNWIND_REGISTERS)
		*ret = walk->registers[number] + offset;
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

/* Those that compilers, linkers and hand-written assembly use in practice. */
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
			if (!load(walk->copy, operands[depth - 1], &operands[depth - 1]))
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
static int restore(const struct walk *walk, Dwarf_Frame *frame, int number, uint64_t *ret)
{
	Dwarf_Op room[3], *ops;
	size_t count;
	if (dwarf_frame_register(frame, number, room, &ops, &count) < 0)
		return -1;
	if (!count)
		return 0;
	bool is_value =
		ops[count - 1].atom == DW_OP_stack_value || ops[count - 1].atom == DW_OP_regx;
	return evaluate(walk, ops, count, ret) && (is_value || load(walk->copy, *ret, ret)) ? 1
											    : -1;
}

static bool step(struct walk *walk, Dwarf_Frame *frame)
{
	Dwarf_Op *ops;
	size_t count;
	struct walk caller = *walk;
	if (dwarf_frame_info(frame, NULL, NULL, &caller.ip_is_exact) != UNWIND_IP ||
	    dwarf_frame_cfa(frame, &ops, &count) < 0 ||
	    !evaluate(walk, ops, count, &walk->frame_address) ||
	    restore(walk, frame, UNWIND_IP, &caller.registers[UNWIND_IP]) <= 0)
		return false;
	caller.registers[UNWIND_SP] = walk->frame_address;
	/* One that is unknown becomes 0, which leads outside the copy if a later frame needs it. */
	for (int number = 0; number < UNWIND_IP; number++)
		if (restore(walk, frame, number, &caller.registers[number]) < 0)
			caller.registers[number] = 0;
	bool advances =
		caller.registers[UNWIND_SP] > walk->registers[UNWIND_SP] || walk->ip_is_exact;
	*walk = caller;
	return advances;
}

static const struct unwind_file *find_file(struct unwinder *unwinder, const struct stack_copy *copy,
					   const struct place *place)
{
	uint64_t id = place->file->identity.id;
	if (idmap_get(&unwinder->file_by_id, id) == NO_INDEX) {
		if (!idmap_put(&unwinder->file_by_id, id, (uint32_t)unwinder->files.count) ||
		    !vec_push(&unwinder->files, (struct unwind_file){0}))
			return NULL;
		struct unwind_file *file = &unwinder->files.items[unwinder->files.count - 1];
		struct sighting sighting = {place->file,	place->offset,
					    copy->pid,		place->mapping_start,
					    place->mapping_end, copy->time_ns};
		if (mapped_file_open(unwinder->state, unwinder->sources, &sighting, 1,
				     &file->elf) == 0)
			file->tables = dwarf_getcfi_elf(file->elf.elf);
	}
	return vec_at(&unwinder->files, idmap_get(&unwinder->file_by_id, id));
}

size_t unwind(struct unwinder *unwinder, const struct stack_copy *copy, uint64_t *frames,
	      size_t most)
{
	struct walk walk = {copy, .ip_is_exact = true};
	memcpy(walk.registers, copy->registers, sizeof(walk.registers));
	size_t count = 0;
	while (count < most && walk.registers[UNWIND_IP]) {
		uint64_t inside = walk.registers[UNWIND_IP] - !walk.ip_is_exact, address;
		struct place place =
			state_user_place(unwinder->state, copy->pid, inside, copy->time_ns);
		/* A return probe puts the address of its trampoline in place of the caller's. */
		if (count &&
		    (!place.mapped || (place.file && strcmp(place.file->path, "[uprobes]") == 0)))
			break;
		/* Readers take every frame but the first for a return address. */
		frames[count] = inside + (count > 0);
		count++;
		const struct unwind_file *file =
			place.file ? find_file(unwinder, copy, &place) : NULL;
		AUTO_FREE Dwarf_Frame *frame = NULL;
		if (!file || !file->tables || !elf_address_of(&file->elf, place.offset, &address) ||
		    dwarf_cfi_addrframe(file->tables, address, &frame) < 0 || !step(&walk, frame))
			break;
	}
	return count;
}

void unwinder_clear(struct unwinder *unwinder)
{
	vec_each(file, &unwinder->files) {
		dwarf_cfi_end(file->tables);
		elf_file_close(&file->elf);
	}
	vec_clear(&unwinder->files);
	idmap_clear(&unwinder->file_by_id);
}
