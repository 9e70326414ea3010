#include "late_names.h"

#include "debug_files.h"
#include "memory_cap.h"
#include "symbolize.h"
#include "units.h"

#define DEBUG_FILE_MAX_BYTES (1024 * MIB)

static void append(void *records, const struct state_record *record)
{
	state_record_append(records, record);
}

/* Returns the number of addresses that belong to the same file as the first. */
static size_t name_file(const struct state *state, size_t first, struct bytes *records)
{
	const struct unnamed_facts *head = state_unnamed_at(state, first), *each;
	const struct mapped_file *file = state_file(state, head->file_id);
	AUTO_VALUE(wanted_clear) struct wanted wanted = {0};
	size_t count = 0;
	for (; (each = state_unnamed_at(state, first + count)) && each->file_id == head->file_id;
	     count++)
		(void)wanted_add(&wanted,
				 &(struct frame){.place.file = file, .lookup_offset = each->offset},
				 0, 0);
	AUTO_VALUE(elf_file_close) struct elf_file debug = {0};
	if (file)
		elf_file_open_by_build_id(&file->identity, &debug);
	/* In a separate debug file, the segments no longer say where the code lay. */
	debug.has_code_bias = head->address;
	debug.code_bias = head->address - head->offset;
	if (debug.elf && (debug.has_code_bias || elf_section_bytes(&debug, ".text").size))
		symbolize(&wanted, state, &(struct symbol_sources){.only_file = &debug}, append,
			  records);
	return count;
}

void late_names_find(const struct state *state, struct bytes *records)
{
	for (size_t first = 0; state_unnamed_at(state, first);) {
		struct rlimit earlier = memory_cap(DEBUG_FILE_MAX_BYTES);
		first += name_file(state, first, records);
		memory_uncap(&earlier);
	}
}
