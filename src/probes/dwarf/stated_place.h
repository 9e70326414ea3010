/* Where DWARF states that a parameter is, at its function's first instruction or soon after. */
#pragma once

#include "arch.h"
#include "dwarf_types.h"

struct stated_place {
	enum {
		STATED_NOTHING,
		STATED_REGISTER,
		STATED_DERIVED,	 /* it is computed from that register */
		STATED_STACK,	 /* at that offset among the stack's arguments */
		STATED_IN_FRAME, /* somewhere in the frame, once the prologue has put it there */
		STATED_CONSTANT,
		STATED_OTHER,
	} what;
	uint64_t number;
	bool is_late;	 /* it holds only from some later instruction on */
	bool is_one_bit; /* the register's other bits do not count */
};

struct stated_place stated_place_of(Dwarf_Die *parameter, Dwarf_Die *function, uint64_t entry,
				    const struct arch *arch);
