#include "value_shape.h"

#include "cleanup.h"

#include <string.h>

/* They bound what a hostile type can cost. */
#define NESTING_MAX 32
#define VISITS_MAX 4096
/* So many floats may be passed in registers together. */
#define ITEMS_COUNTED 4

struct walk {
	struct value_shape shape;
	bool is_cxx;
	unsigned visits;
};

static void mark(struct value_shape *shape, uint64_t offset, uint64_t bytes, uint64_t alignment,
		 enum word_class class)
{
	shape->is_unknown |= !bytes;
	shape->is_mixed |= class == WORD_INTEGER;
	if (alignment)
		shape->is_unaligned |= (offset & (alignment - 1)) != 0;
	shape->end = GREATER(shape->end, offset + bytes);
	shape->alignment = GREATER(shape->alignment, alignment);
	for (uint64_t word = offset / WORD_BYTES;
	     word < ARRAY_SIZE(shape->words) && word * WORD_BYTES < offset + bytes; word++)
		shape->words[word] = GREATER(shape->words[word], class);
}

/* `bytes` are one or two floats of `each_bytes`, or a vector. */
static void count_floats(struct value_shape *shape, uint64_t bytes, uint64_t each_bytes,
			 bool is_vector)
{
	shape->is_mixed |= shape->float_bytes &&
			   (shape->float_bytes != each_bytes || shape->has_vector != is_vector);
	shape->float_bytes = each_bytes;
	shape->has_vector |= is_vector;
	shape->member_bytes += bytes;
}

static void add_base(struct value_shape *shape, Dwarf_Die *type, uint64_t offset)
{
	uint64_t bytes = type_bytes(type), encoding = die_number(type, DW_AT_encoding, 0);
	uint64_t part_bytes = encoding == DW_ATE_complex_float ? bytes / 2 : bytes;
	const char *name = dwarf_diename(type) ?: "";
	if (encoding != DW_ATE_float && encoding != DW_ATE_complex_float) {
		shape->is_unknown |= encoding == DW_ATE_decimal_float || encoding >= DW_ATE_lo_user;
		mark(shape, offset, bytes, bytes, WORD_INTEGER);
		return;
	}
	count_floats(shape, bytes, part_bytes, false);
	if (part_bytes <= WORD_BYTES) {
		mark(shape, offset, bytes, part_bytes, WORD_FLOAT);
	} else if (strstr(name, "long double") || strcmp(name, "complex") == 0) {
		shape->has_long_double = true;
		mark(shape, offset, bytes, part_bytes, WORD_NONE);
	} else {
		/* One register holds both words. */
		shape->is_unknown |= bytes != part_bytes;
		mark(shape, offset, WORD_BYTES, part_bytes, WORD_FLOAT);
	}
}

static bool takes_own_class(Dwarf_Die *function, Dwarf_Die *record)
{
	each_child(parameter, function) {
		Dwarf_Die type;
		if (dwarf_tag(&parameter) != DW_TAG_formal_parameter ||
		    die_has_flag(&parameter, DW_AT_artificial))
			continue;
		return type_of(&parameter, &type) && type_is_pointer(&type) &&
		       dwarf_tag(&type) != DW_TAG_pointer_type && type_of(&type, &type) &&
		       type.addr == record->addr;
	}
	return false;
}

static bool has_further_parameters(Dwarf_Die *function)
{
	unsigned count = 0;
	each_child(parameter, function)
		count += dwarf_tag(&parameter) == DW_TAG_formal_parameter &&
			 !die_has_flag(&parameter, DW_AT_artificial);
	return count > 1;
}

/* Strict DWARF 4 cannot say that a method is defaulted. */
static bool hides_defaults(Dwarf_Die *die)
{
	Dwarf_Die unit;
	Dwarf_Half version;
	Dwarf_Attribute producer;
	return dwarf_cu_die(die->cu, &unit, &version, NULL, NULL, NULL, NULL, NULL) &&
	       version < 5 &&
	       strstr(dwarf_formstring(dwarf_attr(&unit, DW_AT_producer, &producer)) ?: "",
		      "-gstrict-dwarf");
}

/* A class with its own destructor, or copy or move constructor, or with virtual parts, is passed by
 * reference. */
static void add_method(struct value_shape *shape, Dwarf_Die *method, Dwarf_Die *record)
{
	const char *name = dwarf_diename(method) ?: "", *class = dwarf_diename(record) ?: "";
	size_t length = strcspn(class, "<");
	bool is_copier = strlen(name) == length && strncmp(name, class, length) == 0 &&
			 takes_own_class(method, record);
	shape->is_by_reference |= die_number(method, DW_AT_virtuality, 0) != 0;
	if (!is_copier && *name != '~')
		return;
	/* With further parameters it is a copier only if they have defaults, which DWARF omits. */
	if (die_has_flag(method, DW_AT_deleted) || has_further_parameters(method) ||
	    hides_defaults(method))
		shape->is_unknown = true;
	else if (!die_has_flag(method, DW_AT_artificial) &&
		 die_number(method, DW_AT_defaulted, 0) != DW_DEFAULTED_in_class)
		shape->is_by_reference = true;
}

static void add_type(struct walk *walk, Dwarf_Die *type, uint64_t offset, unsigned depth);

/* NOLINTNEXTLINE(misc-no-recursion): types nest. */
static void add_record(struct walk *walk, Dwarf_Die *record, uint64_t offset, unsigned depth)
{
	struct value_shape *shape = &walk->shape;
	uint64_t passing = die_number(record, DW_AT_calling_convention, 0);
	shape->is_by_reference |= passing == DW_CC_pass_by_reference;
	shape->is_unknown |= dwarf_hasattr(record, DW_AT_declaration);
	uint64_t bytes_before = shape->member_bytes;
	each_child(child, record) {
		struct member member;
		int tag = dwarf_tag(&child);
		if (tag == DW_TAG_subprogram && walk->is_cxx && !passing)
			add_method(shape, &child, record);
		else if (tag == DW_TAG_inheritance && die_number(&child, DW_AT_virtuality, 0))
			shape->is_by_reference = true;
		else if (!member_describe(&child, &member))
			shape->is_unknown |= (tag == DW_TAG_member || tag == DW_TAG_inheritance) &&
					     !dwarf_hasattr(&child, DW_AT_declaration);
		else if (member.bits)
			mark(shape, offset + member.offset + member.first_bit / 8,
			     (member.first_bit % 8 + member.bits + 7) / 8, 1, WORD_INTEGER);
		else
			add_type(walk, &member.type, offset + member.offset, depth + 1);
		if (tag == DW_TAG_member && dwarf_hasattr(&child, DW_AT_alignment))
			shape->alignment =
				GREATER(shape->alignment, die_number(&child, DW_AT_alignment, 1));
	}
	shape->has_empty_member |= depth && shape->member_bytes == bytes_before && !shape->is_mixed;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void add_array(struct walk *walk, Dwarf_Die *array, uint64_t offset, unsigned depth)
{
	struct value_shape *shape = &walk->shape;
	Dwarf_Die item;
	uint64_t bytes = type_bytes(array),
		 item_bytes = type_of(array, &item) ? type_bytes(&item) : 0;
	if (dwarf_hasattr(array, DW_AT_GNU_vector)) {
		/* Where a longer one goes depends on the compiler's options. */
		shape->is_unknown |=
			(bytes != WORD_BYTES && bytes != CLASSED_BYTES) || bytes == item_bytes;
		mark(shape, offset, WORD_BYTES, bytes, WORD_FLOAT);
		count_floats(shape, bytes, bytes, true);
		return;
	}
	shape->has_open_array |= !bytes;
	for (uint64_t at = 0;
	     item_bytes && at < bytes && (at <= CLASSED_BYTES || at / item_bytes < ITEMS_COUNTED);
	     at += item_bytes)
		add_type(walk, &item, offset + at, depth + 1);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void add_type(struct walk *walk, Dwarf_Die *type, uint64_t offset, unsigned depth)
{
	struct value_shape *shape = &walk->shape;
	int tag = dwarf_tag(type);
	bool is_null = tag == DW_TAG_unspecified_type &&
		       strcmp(dwarf_diename(type) ?: "", "decltype(nullptr)") == 0;
	uint64_t bytes = is_null ? WORD_BYTES : type_bytes(type);
	bool is_plain = is_null || type_is_pointer(type) || tag == DW_TAG_enumeration_type;
	if (depth > NESTING_MAX || ++walk->visits > VISITS_MAX ||
	    (!is_plain && tag != DW_TAG_base_type && tag != DW_TAG_array_type &&
	     !type_is_record(type)))
		shape->is_unknown = true;
	else if (is_plain)
		mark(shape, offset, bytes, bytes, WORD_INTEGER);
	else if (tag == DW_TAG_base_type)
		add_base(shape, type, offset);
	else if (tag == DW_TAG_array_type)
		add_array(walk, type, offset, depth);
	else
		add_record(walk, type, offset, depth);
}

struct value_shape value_shape_of(Dwarf_Die *type, bool is_cxx)
{
	struct walk walk = {.is_cxx = is_cxx,
			    .shape = {.bytes = type_bytes(type),
				      .is_record = type_is_record(type),
				      .is_base_type = dwarf_tag(type) == DW_TAG_base_type}};
	add_type(&walk, type, 0, 0);
	if (walk.shape.is_record)
		walk.shape.alignment =
			GREATER(walk.shape.alignment, die_number(type, DW_AT_alignment, 1));
	return walk.shape;
}
