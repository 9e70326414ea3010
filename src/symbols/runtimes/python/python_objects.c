/* Reads CPython's strings, tables of lines, and attributes. */
#include "python.h"

#define LINE_TABLE_MAX_BYTES 65536

static bool has_type(const struct python *python, uint64_t object, uint64_t type)
{
	return type && memory_word(python->memory, object + python->object_type) == type;
}

bool python_string(const struct python *python, uint64_t object, struct name *ret)
{
	*ret->text = '\0';
	/* Without the GIL, from 3.14 on, the field before these has a whole byte. */
	bool is_spread = !python->has_gil && python->layout.minor >= 14;
	unsigned state =
		memory_u16(python->memory, object + python->string_state) >> (is_spread ? 8 : 2);
	unsigned character_bytes = state & 7;
	bool is_compact = state & 8, is_ascii = state & 16;
	uint64_t data = object + python->ascii_data;
	if (!is_ascii)
		data += python->layout.minor < 12 ? 24 : 16;
	return has_type(python, object, python->string_type) && is_compact &&
	       memory_append_text(python->memory, data,
				  memory_word(python->memory, object + python->string_length),
				  character_bytes, ret);
}

/* Pairs of how many bytes of code, and by how much the line changes. */
static uint32_t line_in_pairs(struct memory_stream *table, uint32_t line, uint32_t offset)
{
	for (uint32_t end = 0; stream_has_more(table);) {
		end += stream_byte(table);
		int8_t change = (int8_t)stream_byte(table);
		line += change == INT8_MIN ? 0 : (uint32_t)change;
		if (offset < end)
			return change == INT8_MIN || table->has_failed ? 0 : line;
	}
	return 0;
}

/* Six bits at a time, lowest first. */
static uint32_t read_varint(struct memory_stream *table)
{
	uint32_t value = 0;
	for (unsigned shift = 0, byte = 64; (byte & 64) && shift < 32; shift += 6) {
		byte = stream_byte(table);
		value |= (byte & 63) << shift;
	}
	return value;
}

enum { FORM_ONE_LINE = 10, FORM_NO_COLUMNS = 13, FORM_LONG, FORM_NO_LOCATION };

/* Each entry begins with a byte that has its form, and its number of instructions. */
static uint32_t line_in_entries(struct memory_stream *table, uint32_t line, uint32_t offset)
{
	for (uint32_t end = 0; stream_has_more(table);) {
		uint8_t first = stream_byte(table);
		if (first < 128)
			continue;
		unsigned form = first >> 3 & 15;
		end += 2 * ((first & 7U) + 1);
		if (form == FORM_NO_COLUMNS || form == FORM_LONG) {
			uint32_t change = read_varint(table);
			line += change & 1 ? -(change >> 1) : change >> 1;
		} else if (form >= FORM_ONE_LINE && form != FORM_NO_LOCATION) {
			line += form - FORM_ONE_LINE;
		}
		if (offset < end)
			return form == FORM_NO_LOCATION || table->has_failed ? 0 : line;
	}
	return 0;
}

uint32_t python_line(const struct python *python, uint64_t code, uint32_t offset)
{
	struct process_memory *memory = python->memory;
	uint32_t first = memory_u32(memory, code + python->layout.code_first_line);
	uint64_t object = memory_word(memory, code + python->layout.code_lines);
	uint64_t bytes = memory_word(memory, object + python->bytes_size);
	struct memory_stream table = {.memory = memory, .address = object + python->bytes_data};
	table.end = table.address + LESSER(bytes, LINE_TABLE_MAX_BYTES);
	/* It has yet to begin its first instruction. */
	if (offset == (uint32_t)-2)
		return first;
	if (!has_type(python, object, python->bytes_type))
		return 0;
	return python->layout.minor == 10 ? line_in_pairs(&table, first, offset)
					  : line_in_entries(&table, first, offset);
}

#define ATTRIBUTES_MAX 64
#define DICTIONARY_KEYS 32
#define DICTIONARY_VALUES 40
#define TYPE_FLAGS 168
#define TYPE_DICTIONARY_OFFSET 288
#define TYPE_HAS_INLINE_VALUES 4U

/* Without `values`, each key has its value beside it. */
static uint64_t find_value(const struct python *python, uint64_t keys, uint64_t values,
			   const char *name)
{
	struct process_memory *memory = python->memory;
	bool is_old = python->layout.minor == 10;
	bool has_hashes = is_old || !memory_u8(memory, keys + 10);
	/* The entries follow a table of indexes, which has a byte for each slot while it is small.
	 */
	uint64_t key = is_old ? keys + 40 + memory_word(memory, keys + 8)
			      : keys + 32 + (1ULL << memory_u8(memory, keys + 9) % 64);
	key += has_hashes ? 8 : 0;
	uint64_t count = memory_word(memory, keys + (is_old ? 32 : 24));
	struct name found;
	for (uint64_t i = 0; i < LESSER(count, ATTRIBUTES_MAX); i++, key += has_hashes ? 24 : 16)
		if (python_string(python, memory_word(memory, key), &found) &&
		    strcmp(found.text, name) == 0)
			return memory_word(memory, values ? values + 8 * i : key + 8);
	return 0;
}

/* An instance has a dictionary of its own, or only the values for keys that its class keeps. */
uint64_t python_attribute(const struct python *python, uint64_t object, const char *name)
{
	struct process_memory *memory = python->memory;
	unsigned minor = python->layout.minor;
	uint64_t type = memory_word(memory, object + python->object_type), values = 0;
	uint64_t values_header = minor >= 13 ? 8 : 0;
	uint64_t dictionary = memory_word(
		memory, minor == 10 ? object + memory_word(memory, type + TYPE_DICTIONARY_OFFSET)
				    : object - 24);
	if (!python->has_gil)
		return 0;
	if (has_type(python, dictionary, python->dictionary_type)) {
		values = memory_word(memory, dictionary + DICTIONARY_VALUES);
		return find_value(python, memory_word(memory, dictionary + DICTIONARY_KEYS),
				  values ? values + values_header : 0, name);
	}
	if (minor == 11)
		values = memory_word(memory, object - 32);
	else if (minor == 12 && (dictionary & 1))
		values = dictionary + 1;
	else if (minor >= 13 && (memory_word(memory, type + TYPE_FLAGS) & TYPE_HAS_INLINE_VALUES))
		values = object + 16 + values_header;
	uint64_t keys = memory_word(memory, type + (minor <= 11 ? 872 : minor <= 14 ? 880 : 888));
	return values ? find_value(python, keys, values, name) : 0;
}
