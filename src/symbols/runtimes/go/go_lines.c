/* Files, lines and inlined functions, from the table of a Go program. */
#include "go_table.h"
#include "source_lines.h"

/* Which word of the runtime's `moduledata` is the code's start, and which the functions' data's. */
#define TEXT_WORD 22
#define DATA_WORD_1_18 38
#define DATA_WORD_1_20 40

struct inlined_call_1_18 {
	uint32_t unused[3];
	uint32_t name, caller_offset;
};

struct inlined_call {
	uint32_t unused;
	uint32_t name, caller_offset;
	uint32_t first_line;
};

/* The module begins with the table's address. Nothing if it is not found. */
static struct cursor find_function_data(const struct elf_file *file, const struct go_table *table)
{
	struct cursor data = elf_section_bytes(file, ".go.module");
	if (!data.size)
		data = elf_section_bytes(file, ".noptrdata");
	uint64_t words[DATA_WORD_1_20 + 1];
	for (struct cursor at = data; cursor_copy(&at, words, sizeof(words));
	     at = data = go_part(data, sizeof(*words)))
		if (words[0] == table->address && words[TEXT_WORD] == table->text_address)
			return elf_bytes_from(
				file, words[table->is_from_1_20 ? DATA_WORD_1_20 : DATA_WORD_1_18]);
	return cursor_over(NULL, 0);
}

static bool read_call(const struct go_table *table, struct cursor calls, int32_t index,
		      struct inlined_call *ret)
{
	struct inlined_call_1_18 old;
	struct cursor at = go_part(
		calls, (uint64_t)index * (table->is_from_1_20 ? sizeof(*ret) : sizeof(old)));
	if (table->is_from_1_20)
		return cursor_copy(&at, ret, sizeof(*ret));
	if (!cursor_copy(&at, &old, sizeof(old)))
		return false;
	*ret = (struct inlined_call){.name = old.name, .caller_offset = old.caller_offset};
	return true;
}

static struct location line_at(const struct go_table *table, const struct go_function *function,
			       uint64_t address)
{
	struct location location = {.function = function->name, .language = "go"};
	int32_t file = go_value_at(table, function, function->files, address);
	int32_t line = go_value_at(table, function, function->lines, address);
	uint32_t offset;
	struct cursor place =
		go_part(table->units, ((uint64_t)function->unit + (uint32_t)file) * sizeof(offset));
	if (file >= 0 && line > 0 && cursor_copy(&place, &offset, sizeof(offset))) {
		location.file = go_text(table->files, offset);
		location.line = (uint32_t)line;
	}
	return location;
}

/* Returns how many frames it has; 0 if an inlined one is not known, whose line would mislead. */
static size_t find_chain(const struct go_table *table, struct cursor data, uint64_t address,
			 struct location chain[INLINED_DEPTH_MAX])
{
	struct go_function function;
	if (!go_function_at(table, address, &function))
		return 0;
	struct cursor calls = go_part(data, function.inlined_calls);
	for (size_t depth = 0; depth < INLINED_DEPTH_MAX; depth++) {
		chain[depth] = line_at(table, &function, address);
		int32_t index = go_value_at(table, &function, function.inlines, address);
		if (index < 0)
			return depth + 1;
		struct inlined_call call;
		if (!read_call(table, calls, index, &call) ||
		    call.caller_offset >= function.bytes ||
		    !(chain[depth].function = go_text(table->names, call.name)) ||
		    (call.name && table->names.data[call.name - 1]))
			break;
		address = function.address + call.caller_offset;
	}
	return 0;
}

bool go_lines_find(const struct line_query *query)
{
	struct go_table table;
	if (!go_table_open(query->file, &table))
		return false;
	struct cursor data = find_function_data(query->file, &table);
	for (size_t i = 0; i < query->count; i++) {
		struct location chain[INLINED_DEPTH_MAX];
		size_t depth = find_chain(&table, data, query->addresses[i], chain);
		if (depth)
			query->found(query->context, i, chain, depth);
	}
	return true;
}
