/* Where Arm's procedure call standard, AAPCS64, puts a call's arguments. */
#include "arm64.h"
#include "cleanup.h"

#define VECTOR_REGISTERS 8
#define VECTOR_MEMBERS_MAX 4
#define IN_REGISTERS_MAX_BYTES 16

/* A float takes one, and so does each member of a struct of up to four equal floats. Else 0. */
static unsigned vector_registers_of(const struct value_shape *shape)
{
	uint64_t count = shape->float_bytes ? shape->bytes / shape->float_bytes : 0;
	return shape->is_mixed || count > VECTOR_MEMBERS_MAX ? 0 : (unsigned)count;
}

/* Compilers disagree on these, or DWARF lacks what decides, such as a bit field without a name. */
static bool is_in_doubt(const struct value_shape *shape)
{
	bool has_vectors = vector_registers_of(shape);
	if (shape->is_unknown || !shape->is_record ||
	    (!has_vectors && shape->bytes > IN_REGISTERS_MAX_BYTES))
		return shape->is_unknown;
	if (has_vectors)
		return shape->has_open_array || shape->has_empty_member || shape->is_unaligned ||
		       shape->alignment > shape->float_bytes || shape->member_bytes != shape->bytes;
	/* An alignment counts only if a member has it, and not if the struct is packed. */
	return !shape->end || shape->alignment > WORD_BYTES;
}

bool arm64_pass_result(struct call_progress *call, struct value_shape shape)
{
	/* The address of a result in memory has a register of its own. */
	(void)call;
	(void)shape;
	return true;
}

static struct argument_place take_stack(struct call_progress *call, const struct value_shape *shape)
{
	uint64_t alignment = shape->alignment > WORD_BYTES ? 2 * WORD_BYTES : WORD_BYTES;
	struct argument_place place = {.where = PASSED_ON_STACK,
				       .number = ROUND_UP(call->stack_bytes, alignment)};
	call->stack_bytes = place.number + ROUND_UP(shape->bytes, WORD_BYTES);
	return place;
}

/* Once a value has not fitted a set of registers, no later one gets what is left of it. */
static struct argument_place take_vectors(struct call_progress *call,
					  const struct value_shape *shape)
{
	call->vectors += vector_registers_of(shape);
	return call->vectors <= VECTOR_REGISTERS
		       ? (struct argument_place){.where = PASSED_ELSEWHERE}
		       : take_stack(call, shape);
}

static struct argument_place take_registers(struct call_progress *call,
					    const struct value_shape *shape)
{
	unsigned first =
		shape->alignment > WORD_BYTES ? ROUND_UP(call->registers, 2) : call->registers;
	call->registers = first + (shape->bytes > WORD_BYTES ? 2 : 1);
	return call->registers <= arch_arm64.argument_register_count
		       ? (struct argument_place){.where = PASSED_IN_REGISTER, .number = first}
		       : take_stack(call, shape);
}

bool arm64_pass_argument(struct call_progress *call, struct value_shape shape,
			 struct argument_place *ret)
{
	shape.bytes = shape.bytes ?: shape.end;
	bool is_sure = shape.is_by_reference || !is_in_doubt(&shape);
	if (!shape.is_by_reference && vector_registers_of(&shape)) {
		*ret = take_vectors(call, &shape);
	} else if (!shape.is_by_reference && shape.bytes <= IN_REGISTERS_MAX_BYTES) {
		*ret = take_registers(call, &shape);
	} else {
		/* The caller passes the address of a copy. */
		take_registers(call, &(struct value_shape){.bytes = WORD_BYTES});
		*ret = (struct argument_place){.where = PASSED_ELSEWHERE};
	}
	return is_sure;
}
