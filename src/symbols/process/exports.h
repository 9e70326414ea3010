/* Finds the symbols that a running process's files export, in its memory. No file is opened. */
#pragma once

#include "process_memory.h"

/* The program, and the library of its runtime. */
#define EXPORTING_FILES_MAX 2

/* Start with the first member. */
struct exports {
	struct process_memory *memory;
	size_t count;
	struct exporting_file {
		uint64_t bias, hashes, symbols, names;
	} files[EXPORTING_FILES_MAX];
};

/* Adds the file whose first byte is at this address, if it is one. Earlier ones are asked first. */
void exports_add(struct exports *exports, uint64_t address);
/* Its address, or 0. */
uint64_t exports_find(const struct exports *exports, const char *name);
uint64_t exports_find_sized(const struct exports *exports, const char *name, uint64_t *ret_bytes);
