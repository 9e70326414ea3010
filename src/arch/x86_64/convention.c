/* Where the System V convention puts a call's arguments. */
#include "cleanup.h"
#include "x86_64.h"

#define VECTOR_REGISTERS 8
#define IN_REGISTERS_MAX_BYTES 16

/* Compilers disagree on these, or DWARF lacks what decides, such as a bit field without a name. */
static bool is_in_doubt(const struct value_shape *shape)
{
	/* A packed one may or may not have lost its alignment. */
	if (shape->is_unknown || (shape->is_unaligned && shape->alignment > WORD_BYTES))
		return true;
	if (!shape->is_record || shape->bytes <= 1)
		return false;
	return !shape->end ||
	       (shape->bytes <= IN_REGISTERS_MAX_BYTES &&
		(shape->has_open_array || (shape->has_long_double && shape->words[0]) ||
		 shape->bytes > ROUND_UP(shape->end, GREATER(shape->alignment, 1))));
}

bool x86_64_pass_result(struct call_progress *call, struct value_shape shape)
{
	if (!shape.is_record)
		return !is_in_doubt(&shape);
	/* For a result in memory, the caller passes its address before the arguments. */
	call->registers = shape.is_by_reference || shape.is_unaligned ||
			  shape.bytes > IN_REGISTERS_MAX_BYTES ||
			  (shape.has_long_double && shape.words[0]);
	return !is_in_doubt(&shape) || shape.is_by_reference;
}

bool x86_64_pass_argument(struct call_progress *call, struct value_shape shape,
			  struct argument_place *ret)
{
	if (shape.is_by_reference)
		shape = (struct value_shape){
			.words = {WORD_INTEGER}, .bytes = WORD_BYTES, .is_by_reference = true};
	uint64_t bytes = shape.bytes ? shape.bytes : shape.end;
	unsigned registers = (shape.words[0] == WORD_INTEGER) + (shape.words[1] == WORD_INTEGER);
	unsigned vectors = (shape.words[0] == WORD_FLOAT) + (shape.words[1] == WORD_FLOAT);
	bool is_in_registers = bytes <= IN_REGISTERS_MAX_BYTES && !shape.is_unaligned &&
			       !shape.has_long_double &&
			       call->registers + registers <= arch_x86_64.argument_register_count &&
			       call->vectors + vectors <= VECTOR_REGISTERS;
	*ret = (struct argument_place){.where = PASSED_ELSEWHERE};
	if (is_in_registers) {
		if (shape.words[0] == WORD_INTEGER)
			*ret = (struct argument_place){
				.where = PASSED_IN_REGISTER,
				.number = arch_x86_64.argument_registers[call->registers]};
		call->registers += registers;
		call->vectors += vectors;
	} else {
		uint64_t alignment = GREATER(shape.alignment, WORD_BYTES);
		*ret = (struct argument_place){.where = PASSED_ON_STACK,
					       .number = ROUND_UP(call->stack_bytes, alignment)};
		call->stack_bytes = ret->number + ROUND_UP(bytes, WORD_BYTES);
		/* Compilers disagree on where a 128-bit integer goes when the registers run out. */
		shape.is_unknown |= registers == 2 && shape.is_base_type;
	}
	if (shape.is_by_reference)
		ret->where = PASSED_ELSEWHERE;
	return !is_in_doubt(&shape);
}
