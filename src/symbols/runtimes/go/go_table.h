/* The table of functions that every Go program from 1.18 on carries, even a stripped one. */
#pragma once

#include "elf_file.h"

/* It borrows from its file. */
struct go_table {
	struct cursor names, units, files, values, functions;
	uint64_t function_count, text_address;
	uint64_t address; /* of the table itself */
	uint8_t least_instruction_bytes;
	bool is_from_1_20; /* or later */
};

/* False if the file has no such table, or one that is not understood. */
bool go_table_open(const struct elf_file *file, struct go_table *ret);

/* What else is known of a function is in series of values, which change along its code. */
struct go_function {
	const char *name; /* it lives as long as the file */
	uint64_t address, bytes;
	uint32_t frame_sizes, files, lines, inlines; /* such series; 0 for none */
	uint32_t unit;				     /* which its files' numbers count from */
	uint32_t inlined_calls; /* an offset in the functions' data, or UINT32_MAX */
	bool ends_stack;	/* it has no caller, or has switched to another stack */
};

bool go_function_at(const struct go_table *table, uint64_t address, struct go_function *ret);
/* Visits nothing if the file has no table. */
void go_each_function(const struct elf_file *file,
		      void (*visit)(void *context, const struct go_function *function),
		      void *context);
/* The value that one of a function's series has at an address, or -1. */
int32_t go_value_at(const struct go_table *table, const struct go_function *function,
		    uint32_t series, uint64_t address);
/* The name at an offset of the table's `names` or `files`, or NULL. */
const char *go_text(struct cursor texts, uint32_t offset);
/* What lies from an offset on; nothing if that is past the end. */
struct cursor go_part(struct cursor whole, uint64_t offset);
