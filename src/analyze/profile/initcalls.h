/* How long each initcall took: those of the boot, and the initialisation of modules. */
#pragma once

#include "name_table.h"
#include "reader.h"

/* What is not known is NULL. */
struct initcall {
	const char *function, *module, *level;
	uint64_t address, start_ns, duration_ns;
	int64_t result;
	bool is_open; /* it had not returned by the end */
};

/* All zeros is an empty one. */
struct initcalls {
	VEC(struct initcall) all; /* longest first */
	struct name_table names;
};

/* Reads no events unless the recording defines those of initcalls. */
int initcalls_find(struct reader *reader, struct initcalls *found, struct error *err);
void initcalls_clear(struct initcalls *found);
