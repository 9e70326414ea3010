/* Decodes instructions with Zydis. */
#include "x86_64.h"

#include <Zydis/Zydis.h>
#include <string.h>

#define CALL_OPCODE 0xe8
#define CALL_BYTES 5
#define INDIRECT_OPCODE 0xff
#define NOP_OPCODE 0x90

static enum instruction_kind kind_of(const ZydisDecodedInstruction *decoded)
{
	switch (decoded->meta.category) {
	case ZYDIS_CATEGORY_CALL:
		return INSTRUCTION_CALL;
	case ZYDIS_CATEGORY_COND_BR:
	case ZYDIS_CATEGORY_UNCOND_BR:
		return INSTRUCTION_JUMP;
	case ZYDIS_CATEGORY_RET:
		return INSTRUCTION_RETURN;
	case ZYDIS_CATEGORY_INTERRUPT:
		return INSTRUCTION_TRAP;
	default:
		return decoded->mnemonic == ZYDIS_MNEMONIC_UD2 ||
				       decoded->mnemonic == ZYDIS_MNEMONIC_UD1 ||
				       decoded->mnemonic == ZYDIS_MNEMONIC_HLT
			       ? INSTRUCTION_TRAP
			       : INSTRUCTION_PLAIN;
	}
}

/*
 * Older kernels read the opcode of a vector instruction, and `xchg %rax, %r8`, as a jump or a nop,
 * and so skip it.
 */
static bool takes_probe(const ZydisDecodedInstruction *decoded)
{
	static const uint8_t refused_prefixes[] = {0x26, 0x2e, 0x36, 0x3e, 0xf0};
	for (unsigned i = 0; i < decoded->raw.prefix_count; i++)
		if (memchr(refused_prefixes, decoded->raw.prefixes[i].value,
			   sizeof(refused_prefixes)))
			return false;
	return decoded->encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY &&
	       decoded->meta.category != ZYDIS_CATEGORY_SYSCALL &&
	       !(decoded->opcode == NOP_OPCODE && decoded->mnemonic == ZYDIS_MNEMONIC_XCHG) &&
	       !(decoded->meta.branch_type && decoded->operand_width == 16);
}

static void read_operand(const ZydisDecodedInstruction *decoded, const ZydisDecodedOperand *operand,
			 struct instruction *instruction)
{
	ZyanU64 address;
	if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
	    instruction->kind == INSTRUCTION_PLAIN &&
	    (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) &&
	    ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operand->reg.value) ==
		    ZYDIS_REGISTER_RSP)
		instruction->kind = INSTRUCTION_MOVES_STACK;
	bool is_memory = operand->type == ZYDIS_OPERAND_TYPE_MEMORY;
	instruction->is_indexed |= is_memory && operand->mem.index != ZYDIS_REGISTER_NONE;
	if ((is_memory
		     ? operand->mem.base == ZYDIS_REGISTER_RIP
		     : operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && operand->imm.is_relative) &&
	    ZYAN_SUCCESS(
		    ZydisCalcAbsoluteAddress(decoded, operand, instruction->address, &address)))
		*(is_memory ? &instruction->reference : &instruction->target) = address;
}

static bool is_register(const ZydisDecodedOperand *operand, ZydisRegister wanted)
{
	return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->reg.value == wanted;
}

static bool is_offset_from(const ZydisDecodedOperand *operand, ZydisRegister base)
{
	return operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.base == base &&
	       operand->mem.index == ZYDIS_REGISTER_NONE;
}

static enum stack_effect effect_of_move(const ZydisDecodedOperand *to,
					const ZydisDecodedOperand *from, int32_t *amount)
{
	bool is_to_frame = is_register(to, ZYDIS_REGISTER_RBP);
	bool is_from_frame = is_register(from, ZYDIS_REGISTER_RBP);
	if (is_to_frame && is_register(from, ZYDIS_REGISTER_RSP))
		return EFFECT_BEGINS_FRAME;
	if (is_from_frame && is_register(to, ZYDIS_REGISTER_RSP))
		return EFFECT_ENDS_FRAME;
	bool loads = is_to_frame && is_offset_from(from, ZYDIS_REGISTER_RSP);
	if (!loads && !(is_from_frame && is_offset_from(to, ZYDIS_REGISTER_RSP)))
		return EFFECT_NONE;
	*amount = (int32_t)(loads ? from : to)->mem.disp.value;
	return loads ? EFFECT_LOADS_FRAME : EFFECT_STORES_FRAME;
}

/* For the instructions of prologues and epilogues. */
static enum stack_effect known_effect(ZydisMnemonic mnemonic, const ZydisDecodedOperand *to,
				      const ZydisDecodedOperand *from, int32_t *amount)
{
	bool is_to_stack = is_register(to, ZYDIS_REGISTER_RSP);
	bool is_to_frame = is_register(to, ZYDIS_REGISTER_RBP);
	switch (mnemonic) {
	case ZYDIS_MNEMONIC_PUSH:
	case ZYDIS_MNEMONIC_PUSHFQ:
		*amount = -8;
		return is_to_frame ? EFFECT_PUSHES_FRAME : EFFECT_ADDS;
	case ZYDIS_MNEMONIC_POP:
	case ZYDIS_MNEMONIC_POPFQ:
		*amount = 8;
		return is_to_frame ? EFFECT_POPS_FRAME : EFFECT_ADDS;
	case ZYDIS_MNEMONIC_LEAVE:
		return EFFECT_LEAVES;
	case ZYDIS_MNEMONIC_ADD:
	case ZYDIS_MNEMONIC_SUB:
		if (!is_to_stack || from->type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
			return EFFECT_NONE;
		*amount = (int32_t)(mnemonic == ZYDIS_MNEMONIC_ADD ? from->imm.value.s
								   : -from->imm.value.s);
		return EFFECT_ADDS;
	case ZYDIS_MNEMONIC_LEA:
		*amount = (int32_t)from->mem.disp.value;
		if (is_offset_from(from, ZYDIS_REGISTER_RSP))
			return is_to_stack   ? EFFECT_ADDS
			       : is_to_frame ? EFFECT_BEGINS_FRAME
					     : EFFECT_NONE;
		return is_to_stack && is_offset_from(from, ZYDIS_REGISTER_RBP) ? EFFECT_ENDS_FRAME
									       : EFFECT_NONE;
	case ZYDIS_MNEMONIC_MOV:
		return effect_of_move(to, from, amount);
	default:
		return EFFECT_NONE;
	}
}

static void find_effect(const ZydisDecodedInstruction *decoded, const ZydisDecodedOperand *operands,
			struct instruction *instruction)
{
	instruction->effect =
		known_effect(decoded->mnemonic, &operands[0], &operands[1], &instruction->amount);
	if (!instruction->effect && instruction->kind == INSTRUCTION_MOVES_STACK)
		instruction->effect = EFFECT_CHANGES_STACK;
	for (unsigned i = 0; !instruction->effect && i < decoded->operand_count; i++)
		if (operands[i].type == ZYDIS_OPERAND_TYPE_REGISTER &&
		    (operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) &&
		    ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64,
						     operands[i].reg.value) == ZYDIS_REGISTER_RBP)
			instruction->effect = EFFECT_CHANGES_FRAME;
}

bool x86_64_decode(const uint8_t *code, size_t size, uint64_t address, struct instruction *ret)
{
	ZydisDecoder decoder;
	ZydisDecodedInstruction decoded;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code, size, &decoded, operands)))
		return false;
	struct instruction instruction = {
		.address = address,
		.kind = kind_of(&decoded),
		.bytes = decoded.length,
		.is_conditional = decoded.meta.category == ZYDIS_CATEGORY_COND_BR,
		.is_wide_nop = decoded.meta.category == ZYDIS_CATEGORY_WIDENOP,
		.is_landing_mark = decoded.mnemonic == ZYDIS_MNEMONIC_ENDBR64,
	};
	if (instruction.kind != INSTRUCTION_TRAP &&
	    ((decoded.attributes & ZYDIS_ATTRIB_IS_PRIVILEGED) ||
	     decoded.meta.category == ZYDIS_CATEGORY_IO ||
	     decoded.meta.category == ZYDIS_CATEGORY_IOSTRINGOP ||
	     decoded.meta.branch_type == ZYDIS_BRANCH_TYPE_FAR))
		return false;
	instruction.takes_probe = instruction.kind != INSTRUCTION_TRAP && takes_probe(&decoded);
	for (unsigned i = 0; i < decoded.operand_count; i++)
		read_operand(&decoded, &operands[i], &instruction);
	find_effect(&decoded, operands, &instruction);
	*ret = instruction;
	return true;
}

const uint8_t *x86_64_find_call(const uint8_t *code, size_t size, uint64_t address, uint64_t target)
{
	if (size < CALL_BYTES)
		return NULL;
	const uint8_t *end = code + size - CALL_BYTES + 1;
	for (const uint8_t *at = code; (at = memchr(at, CALL_OPCODE, (size_t)(end - at))); at++) {
		int32_t distance;
		memcpy(&distance, at + 1, sizeof(distance));
		if (address + (uint64_t)(at - code + CALL_BYTES + distance) == target)
			return at;
	}
	return NULL;
}

bool x86_64_ends_with_call(const uint8_t code[CALL_MAX_BYTES])
{
	if (code[CALL_MAX_BYTES - CALL_BYTES] == CALL_OPCODE)
		return true;
	struct instruction call;
	for (size_t bytes = 2; bytes <= CALL_MAX_BYTES; bytes++) {
		const uint8_t *start = code + CALL_MAX_BYTES - bytes;
		if (*start == INDIRECT_OPCODE && x86_64_decode(start, bytes, 0, &call) &&
		    call.kind == INSTRUCTION_CALL && call.bytes == bytes)
			return true;
	}
	return false;
}
