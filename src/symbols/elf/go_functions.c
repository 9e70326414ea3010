#include "go_functions.h"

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

struct description {
	uint32_t text_offset, name_offset;
};

/* The start of the runtime's `moduledata`. */
struct module {
	uint64_t header, tables[6][3], buckets;
	uint64_t first_address, end_address, text_address;
};

static struct cursor from_offset(struct cursor whole, uint64_t offset)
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
	struct cursor end =
		from_offset(entries, header->function_count * sizeof(struct table_entry));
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
static struct cursor find_table(const struct elf_file *file, struct table_header *header)
{
	struct cursor table = elf_section_bytes(file, ".gopclntab");
	if (!table.size)
		table = elf_section_bytes(file, ".data.rel.ro.gopclntab");
	if (!table.size && elf_section(file, ".go.buildinfo"))
		table = elf_section_bytes(file, ".data.rel.ro");
	while (table.size && !read_header(table, header))
		table = from_offset(table, sizeof(uint64_t));
	return table;
}

void go_each_function(const struct elf_file *file,
		      void (*visit)(void *context, const struct go_function *function),
		      void *context)
{
	struct table_header header = {0};
	struct cursor table = find_table(file, &header);
	if (!table.size)
		return;
	const struct cursor names = from_offset(table, header.names_offset),
			    functions = from_offset(table, header.functions_offset);
	struct cursor entries = functions;
	uint64_t text_address = find_text(file, &header, entries);
	struct table_entry entry, next = {0};
	if (!text_address || !cursor_copy(&entries, &entry, sizeof(entry)))
		return;
	for (uint64_t left = header.function_count;
	     left && cursor_copy(&entries, &next, sizeof(next)); left--, entry = next) {
		struct cursor bytes = from_offset(functions, entry.description_offset);
		struct description description;
		if (!cursor_copy(&bytes, &description, sizeof(description)) ||
		    description.text_offset != entry.text_offset ||
		    next.text_offset < entry.text_offset)
			return;
		bytes = from_offset(names, description.name_offset);
		bytes.size = LESSER(bytes.size, STATE_TEXT_MAX_BYTES);
		struct go_function function = {.name = cursor_string(&bytes),
					       .address = text_address + entry.text_offset,
					       .bytes = next.text_offset - entry.text_offset};
		if (function.name && *function.name)
			visit(context, &function);
	}
}
