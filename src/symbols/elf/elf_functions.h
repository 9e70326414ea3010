/* The functions of an ELF file, by its symbols or by Go's table. */
#pragma once

#include "elf_file.h"

/* A function that covers one of the offsets asked for. The name is valid only during the call. */
typedef void (*function_callback)(void *context, uint64_t offset, uint64_t bytes, const char *name);

/*
 * Finds the functions at sorted file offsets, in `file` and in its separate debug file, which may
 * be all zeros. Reports each function once.
 */
int elf_find_functions(const struct elf_file *file, const struct elf_file *debug,
		       const uint64_t *offsets, size_t count, function_callback found,
		       void *context);

struct elf_function {
	const char *name; /* it lives as long as the file, and may end in @VERSION */
	uint64_t offset, bytes;
	bool is_local;
	bool is_resolver; /* it only chooses the function of that name, when the file is loaded */
};

/* Visits the functions in `file` and in its separate debug file, which may be all zeros. Those of a
 * stripped Go program come from its runtime's table. */
void elf_each_function(const struct elf_file *file, const struct elf_file *debug,
		       void (*visit)(void *context, const struct elf_function *function),
		       void *context);
