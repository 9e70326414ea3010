/* Where instructions come from in a program's source, with the functions that were inlined there.
 */
#pragma once

#include "elf_file.h"
#include "state.h"

struct line_query {
	const struct elf_file *file;
	const uint64_t *addresses; /* as the linker gave them, in rising order */
	size_t count;
	uint64_t deadline_ns; /* what is not found by then is left out */
	/* It gets the frames of each address that has any, innermost first and not yet linked. */
	void (*found)(void *context, size_t index, struct location *chain, size_t depth);
	void *context;
};

/* From Go's own table. False if the file has none. */
bool go_lines_find(const struct line_query *query);
/* From the DWARF of `debug`, which may be the file itself. It passes over DWARF that is too large.
 */
void dwarf_lines_find(const struct line_query *query, struct elf_file *debug, uint32_t pid);
