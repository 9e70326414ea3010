#include "exports.h"

#include "elf_file.h"

#include <string.h>

#define DYNAMIC_ENTRIES_MAX 512
#define CHAIN_MAX 256

static void read_dynamic(struct process_memory *memory, uint64_t address,
			 struct exporting_file *file)
{
	Elf64_Dyn entry;
	for (size_t i = 0;
	     i < DYNAMIC_ENTRIES_MAX &&
	     memory_read(memory, address + i * sizeof(entry), &entry, sizeof(entry)) && entry.d_tag;
	     i++) {
		/* glibc adds the bias in place, and musl does not. */
		uint64_t at = entry.d_un.d_ptr + (entry.d_un.d_ptr < file->bias ? file->bias : 0);
		file->hashes = entry.d_tag == DT_GNU_HASH ? at : file->hashes;
		file->symbols = entry.d_tag == DT_SYMTAB ? at : file->symbols;
		file->names = entry.d_tag == DT_STRTAB ? at : file->names;
	}
}

void exports_add(struct exports *exports, uint64_t address)
{
	Elf64_Ehdr header;
	if (exports->count == EXPORTING_FILES_MAX ||
	    !memory_read(exports->memory, address, &header, sizeof(header)) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64)
		return;
	struct exporting_file file = {0};
	uint64_t dynamic = 0;
	for (size_t i = 0; i < LESSER(header.e_phnum, SEGMENTS_MAX); i++) {
		Elf64_Phdr segment;
		memory_read(exports->memory, address + header.e_phoff + i * sizeof(segment),
			    &segment, sizeof(segment));
		if (segment.p_type == PT_LOAD && !segment.p_offset)
			file.bias = address - segment.p_vaddr;
		dynamic = segment.p_type == PT_DYNAMIC ? segment.p_vaddr : dynamic;
	}
	if (dynamic)
		read_dynamic(exports->memory, file.bias + dynamic, &file);
	if (file.hashes && file.symbols && file.names)
		exports->files[exports->count++] = file;
}

static uint64_t find_in(struct process_memory *memory, const struct exporting_file *file,
			const char *name, uint64_t *ret_bytes)
{
	struct {
		uint32_t bucket_count, first_symbol, filter_words, filter_shift;
	} table;
	if (!memory_read(memory, file->hashes, &table, sizeof(table)) || !table.bucket_count)
		return 0;
	uint32_t hash = (uint32_t)elf_gnu_hash(name);
	uint64_t buckets = file->hashes + sizeof(table) + table.filter_words * sizeof(uint64_t);
	uint64_t chains = buckets + table.bucket_count * sizeof(uint32_t);
	uint64_t first = memory_u32(memory, buckets + hash % table.bucket_count * sizeof(uint32_t));
	/* The lowest bit of a symbol's hash is replaced by whether its chain ends there. */
	uint32_t other = 0;
	for (uint64_t i = first; first && i < first + CHAIN_MAX && !(other & 1); i++) {
		other = memory_u32(memory, chains + (i - table.first_symbol) * sizeof(uint32_t));
		Elf64_Sym symbol;
		struct name found;
		if ((other | 1) == (hash | 1) &&
		    memory_read(memory, file->symbols + i * sizeof(symbol), &symbol,
				sizeof(symbol)) &&
		    symbol.st_shndx != SHN_UNDEF &&
		    memory_string(memory, file->names + symbol.st_name, found.text,
				  sizeof(found.text)) &&
		    strcmp(found.text, name) == 0) {
			*ret_bytes = symbol.st_size;
			return file->bias + symbol.st_value;
		}
	}
	return 0;
}

uint64_t exports_find_sized(const struct exports *exports, const char *name, uint64_t *ret_bytes)
{
	uint64_t address = 0;
	for (size_t i = 0; i < exports->count && !address; i++)
		address = find_in(exports->memory, &exports->files[i], name, ret_bytes);
	return address;
}

uint64_t exports_find(const struct exports *exports, const char *name)
{
	return exports_find_sized(exports, name, &(uint64_t){0});
}
