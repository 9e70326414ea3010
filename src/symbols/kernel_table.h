/* The inside of a table of the kernel's functions. */
#pragma once

#include "vec.h"

#include <string.h>

struct entry {
	uint64_t address;
	/* Offsets into the names. A symbol with the name 0 only ends the function before it. */
	uint32_t name, module;
};

/* The names follow the entries. */
struct table {
	uint64_t read_ns, count;
	struct entry entries[];
};

static inline uint32_t add_name(struct bytes *names, const char *name)
{
	uint32_t offset = (uint32_t)names->size;
	bytes_append(names, name, strlen(name) + 1);
	return offset;
}
