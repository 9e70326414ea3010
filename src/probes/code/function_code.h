/* Reads a program's functions as instructions. Addresses are those that the linker gave. */
#pragma once

#include "elf_file.h"

struct code_extent {
	uint64_t start, end;
};

static inline bool extent_has(struct code_extent extent, uint64_t address)
{
	return address >= extent.start && address < extent.end;
}

/* The function around an address, by the unwinding tables or else the symbols. Empty if unknown.
 * `debug` may be all zeros. */
struct code_extent function_around(const struct elf_file *file, const struct elf_file *debug,
				   uint64_t address);

typedef VEC(struct instruction) instructions;

/*
 * Appends a function's instructions. It appends none, and returns false, unless it is sure where
 * each begins: a probe within an instruction, or on data among them, would corrupt the program.
 */
bool function_decode(const struct elf_file *file, struct code_extent extent, instructions *code);
/* For an address at which an instruction is known to begin. */
bool instruction_at(const struct elf_file *file, uint64_t address, struct instruction *ret);
