/*
 * Decodes the A64 instructions that branch, or that touch the stack, frame or link register. Each
 * is one word, so the others need no table to be passed over. The kernel's rules for probes are
 * those of arch/arm64/kernel/probes/decode-insn.c.
 */
#include "arm64.h"
#include "cleanup.h"

#include <string.h>

#define INSTRUCTION_BYTES 4
#define NO_REGISTER 32
#define BRANCH_TARGET_MASK 0xffffff3f
#define BRANCH_TARGET 0xd503241f

static bool matches(uint32_t word, uint32_t mask, uint32_t value)
{
	return (word & mask) == value;
}

static uint32_t field(uint32_t word, unsigned lowest, unsigned count)
{
	return word >> lowest & ((1U << count) - 1);
}

static int32_t signed_field(uint32_t word, unsigned lowest, unsigned count)
{
	return (int32_t)(word << (32 - lowest - count)) >> (32 - count);
}

static uint64_t words_ahead(const struct instruction *instruction, int32_t count)
{
	return instruction->address + (uint64_t)((int64_t)count * INSTRUCTION_BYTES);
}

/* For a result that is not followed. Only in some instructions is the last register the stack's. */
static void note_result(struct instruction *instruction, unsigned number, bool may_be_stack)
{
	if (number == ARM64_LINK)
		instruction->link_effect = LINK_CHANGES;
	else if (number == ARM64_FRAME && !instruction->effect)
		instruction->effect = EFFECT_CHANGES_FRAME;
	else if (number == ARM64_STACK && may_be_stack)
		instruction->effect = EFFECT_CHANGES_STACK;
}

static bool decode_register_branch(uint32_t word, struct instruction *instruction)
{
	static const enum instruction_kind kinds[] = {INSTRUCTION_JUMP, INSTRUCTION_CALL,
						      INSTRUCTION_RETURN};
	unsigned operation = field(word, 21, 3);
	bool authenticates = field(word, 11, 1);
	if (operation >= ARRAY_SIZE(kinds))
		return false;
	instruction->kind = kinds[operation];
	/* A return through another register has not left the function's caller in the usual one. */
	if (instruction->kind == INSTRUCTION_RETURN && !authenticates &&
	    field(word, 5, 5) != ARM64_LINK)
		instruction->kind = INSTRUCTION_JUMP;
	instruction->is_indexed = instruction->kind == INSTRUCTION_JUMP;
	instruction->takes_probe = !authenticates;
	return true;
}

static void decode_system(uint32_t word, struct instruction *instruction)
{
	/* nop, those that sign, strip or authenticate the link register, and branch targets. */
	static const uint8_t probed_hints[] = {0,  7,  24, 25, 26, 27, 28,
					       29, 30, 31, 32, 34, 36, 38};
	instruction->is_landing_mark = matches(word, BRANCH_TARGET_MASK, BRANCH_TARGET);
	instruction->takes_probe =
		matches(word, 0xfffff01f, 0xd503201f) &&
		memchr(probed_hints, (int)field(word, 5, 7), sizeof(probed_hints));
	if (field(word, 21, 1))
		note_result(instruction, field(word, 0, 5), false);
}

static bool decode_branch(uint32_t word, struct instruction *instruction)
{
	if (matches(word, 0x7c000000, 0x14000000)) {
		instruction->kind = word >> 31 ? INSTRUCTION_CALL : INSTRUCTION_JUMP;
		instruction->target = words_ahead(instruction, signed_field(word, 0, 26));
	} else if (matches(word, 0xff000000, 0x54000000) || matches(word, 0x7c000000, 0x34000000)) {
		bool tests_bit = matches(word, 0x7e000000, 0x36000000);
		instruction->kind = INSTRUCTION_JUMP;
		instruction->is_conditional = true;
		instruction->target =
			words_ahead(instruction, signed_field(word, 5, tests_bit ? 14 : 19));
		instruction->takes_probe = !matches(word, 0xff000010, 0x54000010);
	} else if (matches(word, 0xfe1f0000, 0xd61f0000)) {
		return decode_register_branch(word, instruction);
	} else if (matches(word, 0xff000000, 0xd4000000)) {
		bool is_system_call = matches(word, 0xffe0001f, 0xd4000001);
		instruction->kind = is_system_call ? INSTRUCTION_PLAIN : INSTRUCTION_TRAP;
		instruction->takes_probe = false;
	} else if (matches(word, 0xffc00000, 0xd5000000)) {
		decode_system(word, instruction);
	} else {
		return false;
	}
	return true;
}

static void decode_immediate(uint32_t word, struct instruction *instruction)
{
	unsigned to = field(word, 0, 5), from = field(word, 5, 5);
	bool is_sum = matches(word, 0xbf800000, 0x91000000);
	int32_t amount = (int32_t)(field(word, 10, 12) << 12 * field(word, 22, 1));
	if (is_sum && to == ARM64_STACK && from == ARM64_STACK)
		instruction->effect = EFFECT_ADDS;
	else if (is_sum && to == ARM64_FRAME && from == ARM64_STACK)
		instruction->effect = EFFECT_BEGINS_FRAME;
	else if (is_sum && to == ARM64_STACK && from == ARM64_FRAME)
		instruction->effect = EFFECT_ENDS_FRAME;
	if (instruction->effect) {
		instruction->amount = field(word, 30, 1) ? -amount : amount;
		return;
	}
	/* Sums and logic can write the stack pointer, unless they set the flags. */
	note_result(instruction, to,
		    matches(word, 0x3f000000, 0x11000000) ||
			    (matches(word, 0x1f800000, 0x12000000) && field(word, 29, 2) != 3));
}

static void decode_registers(uint32_t word, struct instruction *instruction)
{
	note_result(instruction, field(word, 0, 5), matches(word, 0x3fe00000, 0x0b200000));
}

/* A load or store of one or two registers. */
struct transfer {
	unsigned registers[2]; /* NO_REGISTER for one that is no general register */
	unsigned base;
	int32_t offset, step; /* from the base to the first register's place, and to the new base */
	bool loads, is_whole; /* the latter: all 8 bytes, at a known offset */
};

static struct transfer pair_transfer(uint32_t word)
{
	bool is_vector = field(word, 26, 1), is_tagging = matches(word, 0xc4400000, 0x40000000);
	unsigned size = field(word, 30, 2), mode = field(word, 23, 2);
	unsigned bytes = is_tagging ? 16 : 4U << (is_vector ? size : size / 2);
	int32_t distance = signed_field(word, 15, 7) * (int32_t)bytes;
	return (struct transfer){.registers = {is_vector ? NO_REGISTER : field(word, 0, 5),
					       is_vector ? NO_REGISTER : field(word, 10, 5)},
				 .offset = mode == 1 ? 0 : distance,
				 .step = mode % 2 ? distance : 0,
				 .loads = field(word, 22, 1),
				 .is_whole = size == 2};
}

static struct transfer single_transfer(uint32_t word)
{
	unsigned operation = field(word, 22, 2), mode = field(word, 10, 2);
	bool is_scaled = field(word, 24, 1), has_offset = is_scaled || !field(word, 21, 1);
	bool is_atomic = !has_offset && !mode;
	bool is_prefetch = field(word, 30, 2) == 3 && operation == 2 && !is_atomic &&
			   (has_offset || mode == 2);
	int32_t distance = is_scaled ? (int32_t)field(word, 10, 12) * 8 : signed_field(word, 12, 9);
	bool steps = has_offset && !is_scaled && mode % 2;
	return (struct transfer){
		.registers = {field(word, 26, 1) || is_prefetch ? NO_REGISTER : field(word, 0, 5),
			      NO_REGISTER},
		.offset = steps && mode == 1 ? 0 : distance,
		.step = steps ? distance : 0,
		.loads = operation || is_atomic,
		.is_whole = has_offset && field(word, 30, 2) == 3};
}

/* The frame pointer goes to or comes from `offset` in the stack. */
static void note_frame_transfer(const struct transfer *transfer, int32_t offset,
				struct instruction *instruction)
{
	if (!transfer->step) {
		instruction->effect = transfer->loads ? EFFECT_LOADS_FRAME : EFFECT_STORES_FRAME;
		instruction->amount = offset;
	} else if (transfer->loads) {
		instruction->effect = offset ? EFFECT_CHANGES_STACK : EFFECT_POPS_FRAME;
	} else if (offset == transfer->step) {
		instruction->effect = EFFECT_PUSHES_FRAME;
	}
}

static void note_transfer(const struct transfer *transfer, struct instruction *instruction)
{
	bool is_in_stack = transfer->base == ARM64_STACK;
	if (transfer->step && is_in_stack) {
		instruction->effect = EFFECT_ADDS;
		instruction->amount = transfer->step;
	} else if (transfer->step) {
		note_result(instruction, transfer->base, false);
	}
	for (int i = 0; i < 2; i++) {
		unsigned number = transfer->registers[i];
		int32_t offset = transfer->offset + i * WORD_BYTES;
		if (is_in_stack && transfer->is_whole && number == ARM64_FRAME) {
			note_frame_transfer(transfer, offset, instruction);
		} else if (is_in_stack && transfer->is_whole && number == ARM64_LINK) {
			instruction->link_effect = transfer->loads ? LINK_LOADS : LINK_STORES;
			instruction->link_offset = offset;
		} else if (transfer->loads) {
			note_result(instruction, number, false);
		}
	}
}

static void decode_memory(uint32_t word, struct instruction *instruction)
{
	struct transfer transfer;
	if (matches(word, 0x3a000000, 0x28000000)) {
		transfer = pair_transfer(word);
	} else if (matches(word, 0x3a000000, 0x38000000)) {
		transfer = single_transfer(word);
	} else {
		/*
		 * A probe would break an exclusive pair or a copy in three steps. Before
		 * Linux 6.1.114 it reads a literal wrongly, which is an oops.
		 */
		bool is_literal = matches(word, 0x3b000000, 0x18000000);
		instruction->takes_probe = matches(word, 0xbe000000, 0x0c000000);
		if (is_literal) {
			unsigned size = field(word, 30, 2);
			instruction->reference =
				words_ahead(instruction, signed_field(word, 5, 19));
			instruction->literal_bytes =
				(uint8_t)(4 << (field(word, 26, 1) ? size : size % 2));
		}
		if (!field(word, 26, 1) && (is_literal || field(word, 22, 1)))
			note_result(instruction, field(word, 0, 5), false);
		return;
	}
	transfer.base = field(word, 5, 5);
	note_transfer(&transfer, instruction);
}

bool arm64_decode(const uint8_t *code, size_t size, uint64_t address, struct instruction *ret)
{
	uint32_t word;
	if (size < sizeof(word) || address % INSTRUCTION_BYTES)
		return false;
	memcpy(&word, code, sizeof(word));
	struct instruction instruction = {
		.address = address, .bytes = INSTRUCTION_BYTES, .takes_probe = true};
	/* Any word may be a literal, and need not keep us from reading on. */
	const struct instruction trap = {
		.address = address, .bytes = INSTRUCTION_BYTES, .kind = INSTRUCTION_TRAP};
	if (matches(word, 0x1c000000, 0x14000000)) {
		if (!decode_branch(word, &instruction))
			instruction = trap;
	} else if (matches(word, 0x1c000000, 0x10000000)) {
		decode_immediate(word, &instruction);
	} else if (matches(word, 0x0a000000, 0x08000000)) {
		decode_memory(word, &instruction);
	} else if (matches(word, 0x0e000000, 0x0a000000)) {
		decode_registers(word, &instruction);
	} else if (word <= UINT16_MAX) {
		instruction = trap;
	} else if (!matches(word, 0x0e000000, 0x0e000000)) {
		/* Scalable vectors and matrices. Of those, addvl and addpl can move the stack. */
		instruction.takes_probe = false;
		if (matches(word, 0xffa0f000, 0x04205000))
			note_result(&instruction, field(word, 0, 5), true);
	}
	if (instruction.kind == INSTRUCTION_CALL)
		instruction.link_effect = LINK_CHANGES;
	enum stack_effect effect = instruction.effect;
	if (effect == EFFECT_ADDS || effect == EFFECT_PUSHES_FRAME || effect == EFFECT_POPS_FRAME ||
	    effect == EFFECT_ENDS_FRAME || effect == EFFECT_CHANGES_STACK)
		instruction.kind = INSTRUCTION_MOVES_STACK;
	*ret = instruction;
	return true;
}

static bool is_call(const uint8_t *code, uint64_t address, struct instruction *ret)
{
	return arm64_decode(code, INSTRUCTION_BYTES, address, ret) && ret->kind == INSTRUCTION_CALL;
}

const uint8_t *arm64_find_call(const uint8_t *code, size_t size, uint64_t address, uint64_t target)
{
	struct instruction call;
	for (size_t at = -address % INSTRUCTION_BYTES; at + INSTRUCTION_BYTES <= size;
	     at += INSTRUCTION_BYTES)
		if ((code[at + 3] & 0xfc) == 0x94 && is_call(code + at, address + at, &call) &&
		    call.target == target)
			return code + at;
	return NULL;
}

bool arm64_ends_with_call(const uint8_t code[CALL_MAX_BYTES])
{
	return is_call(code + CALL_MAX_BYTES - INSTRUCTION_BYTES, 0, &(struct instruction){0});
}
