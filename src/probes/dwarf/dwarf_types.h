/* Answers the questions about DWARF's types that reading a value raises. */
#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <stdbool.h>

/* The type of a parameter, member, pointer or function, without typedefs and qualifiers. False for
 * void. */
bool type_of(Dwarf_Die *die, Dwarf_Die *ret);
/* `otherwise` if it has no such attribute, also by way of its origin. */
uint64_t die_number(Dwarf_Die *die, unsigned attribute, uint64_t otherwise);
bool die_has_flag(Dwarf_Die *die, unsigned attribute);
/* 0 if that is not known. */
uint64_t type_bytes(Dwarf_Die *type);

bool type_is_pointer(Dwarf_Die *type);
bool type_is_record(Dwarf_Die *type);
bool type_is_character(Dwarf_Die *type);
/* ftrace's name for an integer, a boolean or a pointer, such as "s32". NULL for any other type. */
const char *type_fetched_as(Dwarf_Die *type);

struct member {
	Dwarf_Die type;
	uint64_t offset;
	unsigned first_bit,
		bits; /* of a bit field, from the lowest of its type's bytes at `offset` */
};

/* For a member, or a base class. False if it has no fixed place. */
bool member_describe(Dwarf_Die *die, struct member *ret);
/* Looks also in members that have no name, and in base classes. */
bool member_find(Dwarf_Die *record, const char *name, struct member *ret);

#define each_child(child, parent)                                                          \
	for (Dwarf_Die child, *more_##child = dwarf_child(parent, &child) ? NULL : &child; \
	     more_##child; more_##child = dwarf_siblingof(&child, &child) ? NULL : &child)
