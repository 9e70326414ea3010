#include "go_table.h"

#define MAGIC_1_18 0xfffffff0U
#define MAGIC_1_20 0xfffffff1U

struct table_header {
	uint32_t magic;
	uint8_t padding[2], least_instruction_bytes, pointer_bytes;
	uint64_t function_count, file_count, text_address;
	uint64_t names_offset, units_offset, files_offset, values_offset, functions_offset;
};

/* One more entry than there are functions gives the end of the last. */
struct table_entry {
	uint32_t text_offset, description_offset;
};

/* From 1.20 on, a line's number follows. Then come the `tail`, the series and the data. */
struct description {
	uint32_t text_offset, name_offset, unused[2];
	uint32_t frame_sizes, files, lines, series_count, unit;
};

struct description_tail {
	uint8_t id, flags, unused, data_count;
};

#define IS_OUTERMOST 1
#define SWITCHES_STACK 2
#define SERIES_OF_INLINES 2
#define DATA_OF_INLINES 3
/* This bounds the work for one look-up, whatever the file says. */
#define SERIES_MAX_BYTES (256 * 1024)

/* The start of the runtime's `moduledata`. */
struct module {
	uint64_t header, tables[6][3], buckets;
	uint64_t first_address, end_address, text_address;
};

struct cursor go_part(struct cursor whole, uint64_t offset)
{
	return cursor_take(&whole, offset)
		       ? cursor_over(whole.data + whole.offset, cursor_left(&whole))
		       : cursor_over(NULL, 0);
}

/* From Go 1.26 on, only the module says where the code begins. Returns 0 if that is not known. */
static uint64_t find_text(const struct elf_file *file, const struct table_header *header,
			  struct cursor entries)
{
	if (header->text_address)
		return header->text_address;
	struct cursor data = elf_section_bytes(file, ".go.module");
	struct cursor end = go_part(entries, header->function_count * sizeof(struct table_entry));
	struct module module;
	uint32_t end_offset;
	return cursor_copy(&data, &module, sizeof(module)) &&
			       cursor_copy(&end, &end_offset, sizeof(end_offset)) &&
			       module.end_address == module.text_address + end_offset
		       ? module.text_address
		       : 0;
}

static bool read_header(struct cursor table, struct table_header *header)
{
	return cursor_copy(&table, header, sizeof(*header)) &&
	       (header->magic == MAGIC_1_18 || header->magic == MAGIC_1_20) &&
	       !header->padding[0] && !header->padding[1] &&
	       header->pointer_bytes == sizeof(uint64_t) &&
	       header->names_offset < header->functions_offset &&
	       header->functions_offset < table.size;
}

/* A C linker that makes a position-independent program merges its section into another. */
static Elf_Scn *find_section(const struct elf_file *file)
{
	Elf_Scn *section =
		elf_section(file, ".gopclntab") ?: elf_section(file, ".data.rel.ro.gopclntab");
	return section || !elf_section(file, ".go.buildinfo") ? section
							      : elf_section(file, ".data.rel.ro");
}

bool go_table_open(const struct elf_file *file, struct go_table *ret)
{
	Elf_Scn *section = find_section(file);
	const Elf64_Shdr *place = section ? elf64_getshdr(section) : NULL;
	struct cursor whole = elf_bytes_of(section), table = whole;
	struct table_header header = {0};
	while (table.size && !read_header(table, &header))
		table = go_part(table, sizeof(uint64_t));
	if (!place || !table.size)
		return false;
	*ret = (struct go_table){.names = go_part(table, header.names_offset),
				 .units = go_part(table, header.units_offset),
				 .files = go_part(table, header.files_offset),
				 .values = go_part(table, header.values_offset),
				 .functions = go_part(table, header.functions_offset),
				 .address = place->sh_addr + (whole.size - table.size),
				 .least_instruction_bytes = header.least_instruction_bytes,
				 .is_from_1_20 = header.magic == MAGIC_1_20};
	ret->function_count = header.function_count;
	ret->text_address = find_text(file, &header, ret->functions);
	return ret->text_address &&
	       header.function_count < ret->functions.size / sizeof(struct table_entry);
}

const char *go_text(struct cursor texts, uint32_t offset)
{
	struct cursor bytes = go_part(texts, offset);
	bytes.size = LESSER(bytes.size, STATE_TEXT_MAX_BYTES);
	const char *text = cursor_string(&bytes);
	return text && *text ? text : NULL;
}

static struct table_entry entry_at(const struct go_table *table, uint64_t index)
{
	struct table_entry entry;
	memcpy(&entry, table->functions.data + index * sizeof(entry), sizeof(entry));
	return entry;
}

static uint32_t word_at(struct cursor words, uint64_t index, uint32_t otherwise)
{
	struct cursor at = go_part(words, index * sizeof(otherwise));
	uint32_t word;
	return cursor_copy(&at, &word, sizeof(word)) ? word : otherwise;
}

static bool describe(const struct go_table *table, uint64_t index, struct go_function *ret)
{
	struct table_entry entry = entry_at(table, index), next = entry_at(table, index + 1);
	struct cursor bytes = go_part(table->functions, entry.description_offset);
	struct description description;
	struct description_tail tail;
	if (!cursor_copy(&bytes, &description, sizeof(description)) ||
	    !cursor_take(&bytes, table->is_from_1_20 ? sizeof(uint32_t) : 0) ||
	    !cursor_copy(&bytes, &tail, sizeof(tail)) ||
	    description.text_offset != entry.text_offset || next.text_offset < entry.text_offset)
		return false;
	struct cursor series = go_part(cursor_over(bytes.data, bytes.size), bytes.offset);
	*ret = (struct go_function){
		.name = go_text(table->names, description.name_offset),
		.address = table->text_address + entry.text_offset,
		.bytes = next.text_offset - entry.text_offset,
		.frame_sizes = description.frame_sizes,
		.files = description.files,
		.lines = description.lines,
		.inlines = description.series_count > SERIES_OF_INLINES
				   ? word_at(series, SERIES_OF_INLINES, 0)
				   : 0,
		.unit = description.unit,
		.inlined_calls =
			tail.data_count > DATA_OF_INLINES
				? word_at(series,
					  (uint64_t)description.series_count + DATA_OF_INLINES,
					  UINT32_MAX)
				: UINT32_MAX,
		.ends_stack = tail.flags & (IS_OUTERMOST | SWITCHES_STACK)};
	return ret->name;
}

bool go_function_at(const struct go_table *table, uint64_t address, struct go_function *ret)
{
	uint64_t offset = address - table->text_address;
	size_t after =
		bisect(i, 0, table->function_count, entry_at(table, i).text_offset <= offset);
	return after && describe(table, after - 1, ret) && address - ret->address < ret->bytes;
}

void go_each_function(const struct elf_file *file,
		      void (*visit)(void *context, const struct go_function *function),
		      void *context)
{
	struct go_table table;
	struct go_function function;
	bool has_table = go_table_open(file, &table);
	for (uint64_t i = 0; has_table && i < table.function_count; i++)
		if (describe(&table, i, &function))
			visit(context, &function);
}

static bool take_number(struct cursor *bytes, uint32_t *ret)
{
	*ret = 0;
	uint8_t byte = 0x80;
	for (unsigned shift = 0; byte & 0x80; shift += 7) {
		if (shift >= 32 || !cursor_copy(bytes, &byte, 1))
			return false;
		*ret |= (uint32_t)(byte & 0x7f) << shift;
	}
	return true;
}

/* A series is pairs: a change of the value, with its sign in the lowest bit, and a length of code.
 */
int32_t go_value_at(const struct go_table *table, const struct go_function *function,
		    uint32_t series, uint64_t address)
{
	struct cursor bytes = go_part(table->values, series);
	bytes.size = series ? LESSER(bytes.size, SERIES_MAX_BYTES) : 0;
	uint32_t value = UINT32_MAX, change, length;
	for (uint64_t end = function->address; take_number(&bytes, &change) &&
					       (change || bytes.offset == 1) &&
					       take_number(&bytes, &length);) {
		value += change & 1 ? ~(change >> 1) : change >> 1;
		end += (uint64_t)length * table->least_instruction_bytes;
		if (address < end)
			return (int32_t)value;
	}
	return -1;
}
