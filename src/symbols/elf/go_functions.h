/* The table of functions that every Go program from 1.18 on carries, even a stripped one. */
#pragma once

#include "elf_file.h"

struct go_function {
	const char *name; /* it lives as long as the file */
	uint64_t address, bytes;
};

/* Visits nothing if the file has no such table, or one that is not understood. */
void go_each_function(const struct elf_file *file,
		      void (*visit)(void *context, const struct go_function *function),
		      void *context);
