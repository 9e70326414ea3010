/* Files, lines and inlined functions, from DWARF. It reads only the units that hold an address. */
#include "clocks.h"
#include "debug_files.h"
#include "demangle.h"
#include "source_lines.h"
#include "units.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <stdio.h>

/* libdw holds all of a file's DWARF in memory. */
#define DWARF_MAX_BYTES (128 * MIB)
#define NESTING_MAX 256

struct search {
	const struct line_query *query;
	bool *is_done;
	Dwarf_Die unit;
	/* The functions around the present entry, outermost first. */
	Dwarf_Die scopes[INLINED_DEPTH_MAX];
};

static const char *language_of(Dwarf_Die *unit)
{
	switch (dwarf_srclang(unit)) {
	case DW_LANG_C89:
	case DW_LANG_C:
	case DW_LANG_C99:
	case DW_LANG_C11:
		return "c";
	case DW_LANG_C_plus_plus:
	case DW_LANG_C_plus_plus_03:
	case DW_LANG_C_plus_plus_11:
	case DW_LANG_C_plus_plus_14:
		return "c++";
	case DW_LANG_Rust:
		return "rust";
	default:
		return "";
	}
}

static const char *text_of(Dwarf_Die *entry, unsigned name)
{
	Dwarf_Attribute attribute;
	return dwarf_formstring(dwarf_attr_integrate(entry, name, &attribute));
}

/* Where in its caller an inlined function was called. */
static void find_call(struct search *search, Dwarf_Die *inlined, struct location *caller)
{
	Dwarf_Attribute attribute;
	Dwarf_Files *files;
	Dwarf_Word file, line;
	if (dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &file) == 0 &&
	    dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &line) == 0 &&
	    dwarf_getsrcfiles(&search->unit, &files, NULL) == 0) {
		caller->file = dwarf_filesrc(files, file, NULL, NULL);
		caller->line = (uint32_t)line;
	}
}

static void report(struct search *search, size_t index, size_t depth)
{
	struct location chain[INLINED_DEPTH_MAX];
	char *demangled[INLINED_DEPTH_MAX];
	bool is_named = true;
	for (size_t i = 0; i < depth; i++) {
		Dwarf_Die *scope = &search->scopes[depth - 1 - i];
		const char *symbol = text_of(scope, DW_AT_linkage_name);
		demangled[i] = symbol ? demangle(symbol) : NULL;
		chain[i] =
			(struct location){.function = demangled[i] ?: text_of(scope, DW_AT_name)};
		snprintf(chain[i].language, LANGUAGE_BYTES, "%s", language_of(&search->unit));
		is_named &= chain[i].function != NULL;
		if (i)
			find_call(search, scope + 1, &chain[i]);
	}
	Dwarf_Line *row = dwarf_getsrc_die(&search->unit, search->query->addresses[index]);
	int line;
	if (row && dwarf_lineno(row, &line) == 0) {
		chain->file = dwarf_linesrc(row, NULL, NULL);
		chain->line = (uint32_t)line;
	}
	if (is_named)
		search->query->found(search->query->context, index, chain, depth);
	for (size_t i = 0; i < depth; i++)
		free(demangled[i]);
}

/* Whether an entry's code holds an address that is not done. With a depth, it reports those. */
static bool visit_addresses(struct search *search, Dwarf_Die *entry, size_t depth)
{
	const struct line_query *query = search->query;
	Dwarf_Addr base, start, end;
	for (ptrdiff_t next = 0; (next = dwarf_ranges(entry, next, &base, &start, &end)) > 0;) {
		/* The linker leaves what it has discarded at address 0. */
		for (size_t at = bisect(i, 0, query->count, query->addresses[i] < start);
		     start && at < query->count && query->addresses[at] < end; at++) {
			if (search->is_done[at])
				continue;
			if (!depth)
				return true;
			search->is_done[at] = true;
			report(search, at, depth);
		}
	}
	return false;
}

static void walk(struct search *search, Dwarf_Die *parent, size_t depth, unsigned nesting)
{
	Dwarf_Die entry;
	for (int r = nesting < NESTING_MAX ? dwarf_child(parent, &entry) : 1; r == 0;
	     r = dwarf_siblingof(&entry, &entry)) {
		int tag = dwarf_tag(&entry);
		if (tag == DW_TAG_namespace || tag == DW_TAG_module ||
		    tag == DW_TAG_structure_type || tag == DW_TAG_class_type ||
		    tag == DW_TAG_enumeration_type || tag == DW_TAG_lexical_block) {
			walk(search, &entry, depth, nesting + 1);
		} else if (tag == (depth ? DW_TAG_inlined_subroutine : DW_TAG_subprogram) &&
			   depth < INLINED_DEPTH_MAX && visit_addresses(search, &entry, 0)) {
			search->scopes[depth] = entry;
			walk(search, &entry, depth + 1, nesting + 1);
			visit_addresses(search, &entry, depth + 1);
		}
	}
}

static Dwarf *open_dwarf(struct elf_file *file)
{
	uint64_t bytes = elf_dwarf_bytes(file);
	return bytes && bytes <= DWARF_MAX_BYTES && elf_unpack_sections(file)
		       ? dwarf_begin_elf(file->elf, DWARF_C_READ, NULL)
		       : NULL;
}

void dwarf_lines_find(const struct line_query *query, struct elf_file *debug, uint32_t pid)
{
	AUTO_VALUE(elf_file_close) struct elf_file shared_file = {0};
	AUTO_FREE bool *is_done = calloc(query->count, sizeof(*is_done));
	/* Otherwise libdw would open whatever path the file names, as root. */
	bool needs_shared = elf_section(debug, ".gnu_debugaltlink");
	if (needs_shared)
		elf_file_open_shared_debug(debug, pid, &shared_file);
	Dwarf *shared = shared_file.elf && !elf_section(&shared_file, ".gnu_debugaltlink")
				? open_dwarf(&shared_file)
				: NULL;
	Dwarf *dwarf = is_done && (shared || !needs_shared) ? open_dwarf(debug) : NULL;
	if (dwarf && shared)
		dwarf_setalt(dwarf, shared);
	struct search search = {.query = query, .is_done = is_done};
	uint8_t type;
	for (Dwarf_CU *unit = NULL;
	     dwarf && monotonic_ns() < query->deadline_ns &&
	     dwarf_get_units(dwarf, unit, &unit, NULL, &type, &search.unit, NULL) == 0;)
		if (type == DW_UT_compile && visit_addresses(&search, &search.unit, 0))
			walk(&search, &search.unit, 0, 0);
	dwarf_end(dwarf);
	dwarf_end(shared);
}
