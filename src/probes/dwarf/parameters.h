/* Finds each of a function's parameters at its first instruction, by both DWARF and the calling
 * convention. Where the two disagree, the parameter is unavailable. */
#pragma once

#include "arch.h"
#include "dwarf_types.h"

#define PARAMETERS_MAX 64

/* What the symbols and the unit say of one copy of a function. */
struct copy_facts {
	const struct arch *arch;
	uint64_t entry;
	bool is_c, is_cxx, is_by_gcc;
	bool is_link_time; /* then a clone's constant may be what its first statement assigns */
	bool is_exported;
	bool is_clone; /* the compiler may have changed its parameters */
	bool may_lack_result;
};

struct parameter {
	const char *name; /* NULL if it has none */
	Dwarf_Die type;
	bool has_type;
	enum { NOWHERE, IN_REGISTER, ON_STACK, IS_CONSTANT } where;
	uint64_t number; /* DWARF's for the register, the offset from the stack pointer, or the
			    value */
	bool is_one_bit;
};

struct parameters {
	const struct arch *arch;
	struct parameter items[PARAMETERS_MAX];
	size_t count;
};

/* False if it has too many. */
bool parameters_find(Dwarf_Die *function, const struct copy_facts *copy, struct parameters *ret);
/* Whether what it returns is sure to be where the convention says. */
bool returns_as_declared(Dwarf_Die *function, const struct copy_facts *copy);
