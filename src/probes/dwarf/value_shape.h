/* Reduces a DWARF type to what calling conventions go by. */
#pragma once

#include "calling.h"
#include "dwarf_types.h"

struct value_shape value_shape_of(Dwarf_Die *type, bool is_cxx);
