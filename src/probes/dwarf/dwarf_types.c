#include "dwarf_types.h"

#include <string.h>

#define NESTING_MAX 32
/* Records without a name that one search enters. They may hold each other many times over. */
#define VISITS_MAX 4096

static bool follow(Dwarf_Die *die, unsigned name, Dwarf_Die *ret)
{
	Dwarf_Attribute attribute;
	return dwarf_attr_integrate(die, name, &attribute) && dwarf_formref_die(&attribute, ret);
}

bool type_of(Dwarf_Die *die, Dwarf_Die *ret)
{
	Dwarf_Die type;
	if (!follow(die, DW_AT_type, &type) || dwarf_peel_type(&type, &type) != 0)
		return false;
	/* The entry may be a stub for a type in a unit of its own. */
	if (!dwarf_hasattr(&type, DW_AT_signature) || !follow(&type, DW_AT_signature, ret))
		*ret = type;
	return true;
}

uint64_t die_number(Dwarf_Die *die, unsigned attribute, uint64_t otherwise)
{
	Dwarf_Attribute found;
	Dwarf_Word value;
	return dwarf_attr_integrate(die, attribute, &found) && dwarf_formudata(&found, &value) == 0
		       ? value
		       : otherwise;
}

bool die_has_flag(Dwarf_Die *die, unsigned attribute)
{
	Dwarf_Attribute found;
	bool value;
	return dwarf_attr_integrate(die, attribute, &found) &&
	       dwarf_formflag(&found, &value) == 0 && value;
}

bool type_is_pointer(Dwarf_Die *type)
{
	int tag = dwarf_tag(type);
	return tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type ||
	       tag == DW_TAG_rvalue_reference_type;
}

bool type_is_record(Dwarf_Die *type)
{
	int tag = dwarf_tag(type);
	return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

bool type_is_character(Dwarf_Die *type)
{
	const char *name = dwarf_tag(type) == DW_TAG_base_type ? dwarf_diename(type) : NULL;
	return name && strcmp(name, "char") == 0;
}

uint64_t type_bytes(Dwarf_Die *type)
{
	Dwarf_Word bytes;
	if (type_is_pointer(type))
		return sizeof(uint64_t);
	return dwarf_aggregate_size(type, &bytes) == 0 ? bytes : 0;
}

const char *type_fetched_as(Dwarf_Die *type)
{
	static const char *const names[2][4] = {{"u8", "u16", "u32", "u64"},
						{"s8", "s16", "s32", "s64"}};
	if (type_is_pointer(type))
		return "x64";
	Dwarf_Die base = *type;
	if (dwarf_tag(type) == DW_TAG_enumeration_type)
		type_of(type, &base);
	else if (dwarf_tag(type) != DW_TAG_base_type)
		return NULL;
	uint64_t bytes = type_bytes(type),
		 encoding = die_number(&base, DW_AT_encoding, DW_ATE_signed);
	bool is_signed = encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
	if (bytes > sizeof(uint64_t) || __builtin_popcountll(bytes) != 1 ||
	    (!is_signed && encoding != DW_ATE_unsigned && encoding != DW_ATE_unsigned_char &&
	     encoding != DW_ATE_boolean && encoding != DW_ATE_UTF))
		return NULL;
	return names[is_signed][__builtin_ctzll(bytes)];
}

static bool member_offset(Dwarf_Die *die, uint64_t *ret)
{
	Dwarf_Attribute attribute;
	Dwarf_Op *steps;
	size_t count;
	*ret = 0;
	if (!dwarf_attr(die, DW_AT_data_member_location, &attribute))
		return true;
	if (dwarf_getlocation(&attribute, &steps, &count) != 0 || count != 1 ||
	    steps->atom != DW_OP_plus_uconst)
		return false;
	*ret = steps->number;
	return true;
}

bool member_describe(Dwarf_Die *die, struct member *ret)
{
	int tag = dwarf_tag(die);
	*ret = (struct member){0};
	if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) ||
	    dwarf_hasattr(die, DW_AT_declaration) || !type_of(die, &ret->type) ||
	    !member_offset(die, &ret->offset))
		return false;
	ret->bits = (unsigned)die_number(die, DW_AT_bit_size, 0);
	uint64_t bytes = ret->bits ? type_bytes(&ret->type) : 0, bit = ret->offset * 8;
	if (!bytes || bytes > UINT32_MAX / 8)
		return !ret->bits;
	/* Before DWARF 5, it was counted from the other end. */
	if (dwarf_hasattr(die, DW_AT_bit_offset))
		bit += die_number(die, DW_AT_byte_size, bytes) * 8 -
		       die_number(die, DW_AT_bit_offset, 0) - ret->bits;
	else
		bit += die_number(die, DW_AT_data_bit_offset, 0);
	ret->offset = bit / (8 * bytes) * bytes;
	ret->first_bit = (unsigned)(bit % (8 * bytes));
	return true;
}

/* NOLINTNEXTLINE(misc-no-recursion): types nest. */
static bool find_within(Dwarf_Die *record, const char *name, unsigned depth, unsigned *visits,
			struct member *ret)
{
	/* A class's own member hides its base's. */
	each_child(child, record) {
		const char *own = dwarf_tag(&child) == DW_TAG_member ? dwarf_diename(&child) : NULL;
		if (own && strcmp(own, name) == 0)
			return member_describe(&child, ret);
	}
	each_child(child, record) {
		struct member outer;
		if (depth < NESTING_MAX && !dwarf_diename(&child) &&
		    member_describe(&child, &outer) && type_is_record(&outer.type) &&
		    ++*visits <= VISITS_MAX &&
		    find_within(&outer.type, name, depth + 1, visits, ret)) {
			ret->offset += outer.offset;
			return true;
		}
	}
	return false;
}

bool member_find(Dwarf_Die *record, const char *name, struct member *ret)
{
	return find_within(record, name, 0, &(unsigned){0}, ret);
}
