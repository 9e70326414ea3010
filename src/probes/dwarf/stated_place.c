#include "stated_place.h"

static bool is_between(unsigned atom, unsigned first, unsigned last)
{
	return atom >= first && atom <= last;
}

static bool is_constant(const Dwarf_Op *step, uint64_t *ret)
{
	bool is_literal = is_between(step->atom, DW_OP_lit0, DW_OP_lit31);
	*ret = is_literal ? (uint64_t)(step->atom - DW_OP_lit0) : step->number;
	return is_literal || is_between(step->atom, DW_OP_const1u, DW_OP_consts);
}

/* Reads the steps after a register's value. If they only narrow it, as clang's do for a boolean,
 * the parameter is still in that register. */
static struct stated_place read_value(uint64_t number, const Dwarf_Op *step, const Dwarf_Op *end)
{
	struct stated_place stated = {.what = STATED_REGISTER, .number = number};
	for (uint64_t mask; step < end - 1; step++) {
		if (is_constant(step, &mask) && step[1].atom == DW_OP_and) {
			stated.is_one_bit |= mask == 1;
			step++;
		} else if (step->atom != DW_OP_convert && step->atom != DW_OP_GNU_convert) {
			stated.what = STATED_DERIVED;
		}
	}
	return stated;
}

static bool has_call_frame_base(Dwarf_Die *function)
{
	Dwarf_Attribute attribute;
	Dwarf_Op *steps;
	size_t count;
	return dwarf_attr(function, DW_AT_frame_base, &attribute) &&
	       dwarf_getlocation(&attribute, &steps, &count) == 0 && count == 1 &&
	       steps->atom == DW_OP_call_frame_cfa;
}

static struct stated_place read_entry_value(Dwarf_Attribute *location, const Dwarf_Op *steps,
					    size_t count)
{
	Dwarf_Attribute inner;
	Dwarf_Op *named;
	size_t named_count;
	if (dwarf_getlocation_attr(location, steps, &inner) != 0 ||
	    dwarf_getlocation(&inner, &named, &named_count) != 0 || named_count != 1 ||
	    !is_between(named->atom, DW_OP_reg0, DW_OP_reg31))
		return (struct stated_place){.what = STATED_OTHER};
	return read_value(named->atom - DW_OP_reg0, steps + 1, steps + count);
}

static struct stated_place read_steps(Dwarf_Attribute *location, const Dwarf_Op *steps,
				      size_t count, Dwarf_Die *function, const struct arch *arch)
{
	if (!count)
		return (struct stated_place){.what = STATED_NOTHING};
	unsigned first = steps->atom;
	bool is_value = steps[count - 1].atom == DW_OP_stack_value;
	uint64_t number = first - DW_OP_breg0;
	if (is_between(first, DW_OP_reg0, DW_OP_reg31))
		return (struct stated_place){.what = count == 1 ? STATED_REGISTER : STATED_DERIVED,
					     .number = first - DW_OP_reg0};
	if (first == DW_OP_fbreg && count == 1 && (int64_t)steps->number >= 0 &&
	    has_call_frame_base(function))
		return (struct stated_place){.what = STATED_STACK, .number = steps->number};
	if (first == DW_OP_fbreg || number == arch->stack_register ||
	    number == arch->frame_register)
		return (struct stated_place){.what = STATED_IN_FRAME};
	/* A register's value with stack_value is the parameter itself, and without that its
	 * address. */
	if (is_between(first, DW_OP_breg0, DW_OP_breg31))
		return is_value && !steps->number
			       ? read_value(number, steps + 1, steps + count)
			       : (struct stated_place){.what = STATED_DERIVED, .number = number};
	if (is_value && (first == DW_OP_entry_value || first == DW_OP_GNU_entry_value))
		return read_entry_value(location, steps, count);
	return is_value && count == 2 && is_constant(steps, &number)
		       ? (struct stated_place){.what = STATED_CONSTANT, .number = number}
		       : (struct stated_place){.what = STATED_OTHER};
}

static struct stated_place read_constant(Dwarf_Die *parameter)
{
	Dwarf_Attribute attribute;
	Dwarf_Word value;
	if (!dwarf_attr(parameter, DW_AT_const_value, &attribute) ||
	    dwarf_formudata(&attribute, &value) != 0)
		return (struct stated_place){.what = STATED_NOTHING};
	return (struct stated_place){.what = STATED_CONSTANT, .number = value};
}

struct stated_place stated_place_of(Dwarf_Die *parameter, Dwarf_Die *function, uint64_t entry,
				    const struct arch *arch)
{
	Dwarf_Attribute location;
	if (!dwarf_attr(parameter, DW_AT_location, &location))
		return read_constant(parameter);
	struct stated_place late = {.what = STATED_NOTHING};
	Dwarf_Addr base, start, end, earliest = UINT64_MAX;
	Dwarf_Op *steps;
	size_t count;
	for (ptrdiff_t at = 0;
	     (at = dwarf_getlocations(&location, at, &base, &start, &end, &steps, &count)) > 0;) {
		/* An empty range counts too: the next range at this address has the value after an
		 * assignment. */
		if (start == entry || (start < entry && entry < end))
			return read_steps(&location, steps, count, function, arch);
		if (start > entry && start < earliest) {
			earliest = start;
			late = read_steps(&location, steps, count, function, arch);
			late.is_late = true;
		}
	}
	return late;
}
