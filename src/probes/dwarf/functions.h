/* Every function of a build that has code, from its symbols and its DWARF together. */
#pragma once

#include "debuginfo.h"
#include "name_table.h"
#include "parameters.h"

struct code_symbol {
	const char *name;
	uint64_t address;
	uint32_t section;
	bool is_function, is_local, is_resolver;
};

/* One place at which a function of some name is entered. */
struct function_copy {
	uint32_t name; /* its number in `names`, which has them as the source spells them */
	struct copy_facts facts;
	Dwarf_Die die;
	bool has_die;
	bool is_piece;	  /* only the part that the compiler did not inline */
	bool is_resolver; /* it only chooses the function of that name */
	uint32_t section;
};

/* All zeros is an empty one. It borrows from the files. */
struct functions {
	VEC(struct code_symbol) symbols; /* by address */
	struct name_table names;
	VEC(struct function_copy) copies; /* those of one name are together */
	struct name_table inlined;	  /* the functions that were inlined at least once */
};

int functions_find(const struct binary *binary, const struct debuginfo *debug,
		   struct functions *functions, struct error *err);
void functions_clear(struct functions *functions);
/* NULL unless exactly one address has that name. */
const struct code_symbol *functions_symbol(const struct functions *functions, const char *name,
					   size_t length);
