#include "parameters.h"

#include "stated_place.h"
#include "value_shape.h"

#include <string.h>

struct placing {
	Dwarf_Die *function;
	const struct copy_facts *copy;
	struct parameters *parameters;
	struct stated_place stated[PARAMETERS_MAX];
	struct argument_place places[PARAMETERS_MAX];
	Dwarf_Die own[PARAMETERS_MAX]; /* those of this copy, which may lack some or reorder them */
	size_t own_count;
	size_t placed; /* how many the convention places, up to a type that leaves it in doubt */
};

static bool origin_of(Dwarf_Die *die, Dwarf_Die *ret)
{
	Dwarf_Attribute attribute;
	return dwarf_attr(die, DW_AT_abstract_origin, &attribute) &&
	       dwarf_formref_die(&attribute, ret);
}

static Dwarf_Die first_origin(Dwarf_Die *die)
{
	Dwarf_Die origin = *die;
	for (int step = 0; step < 4 && origin_of(&origin, &origin);)
		step++;
	return origin;
}

/* Returns how many there are, which may be more than fit. */
static size_t list_parameters(Dwarf_Die *function, Dwarf_Die found[PARAMETERS_MAX])
{
	size_t count = 0;
	each_child(child, function) {
		int tag = dwarf_tag(&child);
		if (tag == DW_TAG_formal_parameter && count++ < PARAMETERS_MAX)
			found[count - 1] = child;
		if (tag != DW_TAG_GNU_formal_parameter_pack)
			continue;
		each_child(packed, &child)
			if (count++ < PARAMETERS_MAX)
				found[count - 1] = packed;
	}
	return count;
}

static Dwarf_Die *own_copy_of(struct placing *placing, const Dwarf_Die *declared)
{
	for (size_t i = 0; i < placing->own_count; i++)
		if (first_origin(&placing->own[i]).addr == declared->addr)
			return &placing->own[i];
	return NULL;
}

static bool gather(struct placing *placing)
{
	Dwarf_Die origin = first_origin(placing->function), declared[PARAMETERS_MAX];
	placing->own_count = list_parameters(placing->function, placing->own);
	bool is_copy = origin.addr != placing->function->addr;
	size_t count = is_copy ? list_parameters(&origin, declared) : placing->own_count;
	if (count > PARAMETERS_MAX || placing->own_count > PARAMETERS_MAX)
		return false;
	struct parameters *parameters = placing->parameters;
	for (size_t i = 0; i < count; i++) {
		Dwarf_Die *die = is_copy ? &declared[i] : &placing->own[i],
			  *own = is_copy ? own_copy_of(placing, die) : die;
		struct parameter parameter = {.name = dwarf_diename(die)};
		/* GCC declares hidden parameters for a constructor, which most of its copies lack.
		 */
		if (!own && parameter.name && strncmp(parameter.name, "__", 2) == 0 &&
		    die_has_flag(die, DW_AT_artificial))
			continue;
		parameter.has_type = type_of(die, &parameter.type);
		placing->stated[parameters->count] =
			own ? stated_place_of(own, placing->function, placing->copy->entry,
					      placing->copy->arch)
			    : (struct stated_place){0};
		parameters->items[parameters->count++] = parameter;
	}
	return true;
}

static bool has_usual_convention(Dwarf_Die *function, const struct copy_facts *copy)
{
	return (copy->is_c || copy->is_cxx) &&
	       die_number(function, DW_AT_calling_convention, DW_CC_normal) == DW_CC_normal;
}

/* clang changes the parameters of a static function without changing its name, but only when it
 * optimizes. */
static bool is_sure_to_be_as_declared(Dwarf_Die *function, const struct copy_facts *copy)
{
	Dwarf_Attribute base;
	Dwarf_Op *steps;
	size_t count;
	if (copy->is_exported || copy->is_by_gcc)
		return true;
	return !dwarf_hasattr(function, DW_AT_call_all_calls) &&
	       !dwarf_hasattr(function, DW_AT_GNU_all_call_sites) &&
	       dwarf_attr(function, DW_AT_frame_base, &base) &&
	       dwarf_getlocation(&base, &steps, &count) == 0 && count &&
	       steps->atom == DW_OP_reg0 + copy->arch->frame_register;
}

static bool apply_convention(struct placing *placing)
{
	const struct copy_facts *copy = placing->copy;
	struct call_progress call = {0};
	Dwarf_Die result;
	if (copy->is_clone || !has_usual_convention(placing->function, copy) ||
	    (type_of(placing->function, &result) &&
	     !copy->arch->pass_result(&call, value_shape_of(&result, copy->is_cxx))))
		return false;
	for (; placing->placed < placing->parameters->count; placing->placed++) {
		struct parameter *parameter = &placing->parameters->items[placing->placed];
		if (!parameter->has_type ||
		    !copy->arch->pass_argument(&call,
					       value_shape_of(&parameter->type, copy->is_cxx),
					       &placing->places[placing->placed]))
			break;
	}
	return true;
}

static bool is_argument_register(const struct arch *arch, uint64_t number)
{
	return number < arch->register_count &&
	       memchr(arch->argument_registers, (int)number, arch->argument_register_count);
}

enum agreement { IS_GONE, AGREES, IS_POSSIBLE, CONTRADICTS };

static enum agreement compare(const struct arch *arch, const struct stated_place *stated,
			      const struct argument_place *place)
{
	bool is_in_register = stated->what == STATED_REGISTER || stated->what == STATED_DERIVED;
	if (stated->what == STATED_NOTHING || stated->what == STATED_CONSTANT)
		return IS_GONE;
	if (place->where == PASSED_ELSEWHERE || stated->what == STATED_IN_FRAME)
		return IS_POSSIBLE;
	if (stated->what == STATED_OTHER)
		return IS_GONE;
	if (is_in_register == (place->where == PASSED_IN_REGISTER) &&
	    stated->number == place->number)
		return AGREES;
	/* By a later instruction, it may have been loaded from the stack. */
	if (stated->is_late)
		return place->where == PASSED_ON_STACK ? IS_POSSIBLE : IS_GONE;
	if (stated->what == STATED_DERIVED)
		return IS_GONE;
	return is_in_register && !is_argument_register(arch, stated->number) ? IS_POSSIBLE
									     : CONTRADICTS;
}

/* False if the function may not follow the convention after all. */
static bool place_by_convention(struct placing *placing)
{
	struct parameters *parameters = placing->parameters;
	const struct arch *arch = parameters->arch;
	bool is_contradicted = false, is_whole = placing->placed == parameters->count;
	for (size_t i = 0; i < placing->placed; i++) {
		enum agreement agreement = compare(arch, &placing->stated[i], &placing->places[i]);
		is_contradicted |= agreement == CONTRADICTS;
		/* Part of a struct may have been dropped, unless it lies in memory as a whole. */
		is_whole &= (agreement == AGREES || agreement == IS_POSSIBLE) &&
			    (!type_is_record(&parameters->items[i].type) ||
			     placing->stated[i].what == STATED_IN_FRAME);
	}
	if (!is_whole && !is_sure_to_be_as_declared(placing->function, placing->copy))
		return false;
	for (size_t i = 0; i < placing->placed; i++) {
		const struct argument_place *place = &placing->places[i];
		enum agreement agreement = compare(arch, &placing->stated[i], place);
		if (place->where == PASSED_ELSEWHERE ||
		    (agreement != AGREES && (agreement != IS_POSSIBLE || is_contradicted)))
			continue;
		parameters->items[i].where =
			place->where == PASSED_ON_STACK ? ON_STACK : IN_REGISTER;
		parameters->items[i].number =
			place->number +
			(place->where == PASSED_ON_STACK ? arch->call_pushes_bytes : 0);
	}
	return true;
}

/* If two parameters share a register, one has been assigned the other, and we cannot tell which. */
static bool shares_register(const struct placing *placing, size_t index)
{
	for (size_t i = 0; i < placing->parameters->count; i++)
		if (i != index && placing->stated[i].what == STATED_REGISTER &&
		    !placing->stated[i].is_late &&
		    placing->stated[i].number == placing->stated[index].number)
			return true;
	return false;
}

static void place_as_stated(struct placing *placing)
{
	const struct copy_facts *copy = placing->copy;
	const struct arch *arch = copy->arch;
	for (size_t i = placing->placed; i < placing->parameters->count; i++) {
		const struct stated_place *stated = &placing->stated[i];
		struct parameter *parameter = &placing->parameters->items[i];
		if (stated->is_late)
			continue;
		parameter->number = stated->number +
				    (stated->what == STATED_STACK ? arch->call_pushes_bytes : 0);
		parameter->is_one_bit = stated->is_one_bit;
		bool can_be_passed = copy->is_c || copy->is_cxx
					     ? is_argument_register(arch, stated->number)
					     : stated->number < arch->register_count;
		/* Only a GCC clone's constant or slot is sure to hold at the entry. Elsewhere, the
		 * first statement may assign the constant, and the prologue may fill the slot. */
		bool is_gcc_clone = copy->is_clone && copy->is_by_gcc;
		if (stated->what == STATED_REGISTER && can_be_passed &&
		    !shares_register(placing, i))
			parameter->where = IN_REGISTER;
		else if (stated->what == STATED_STACK && is_gcc_clone)
			parameter->where = ON_STACK;
		else if (stated->what == STATED_CONSTANT && is_gcc_clone && !copy->is_link_time)
			parameter->where = IS_CONSTANT;
	}
}

bool parameters_find(Dwarf_Die *function, const struct copy_facts *copy, struct parameters *ret)
{
	struct placing placing;
	placing.function = function;
	placing.copy = copy;
	placing.parameters = ret;
	ret->arch = copy->arch;
	ret->count = 0;
	if (!gather(&placing))
		return false;
	placing.placed = 0;
	if (!apply_convention(&placing) || !place_by_convention(&placing))
		placing.placed = 0;
	place_as_stated(&placing);
	return true;
}

bool returns_as_declared(Dwarf_Die *function, const struct copy_facts *copy)
{
	return !copy->may_lack_result && has_usual_convention(function, copy) &&
	       is_sure_to_be_as_declared(function, copy);
}
