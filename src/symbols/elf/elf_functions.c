#include "elf_functions.h"

#include "go_table.h"

#include <gelf.h>
#include <stdio.h>

struct search {
	GElf_Phdr code[SEGMENTS_MAX];
	size_t code_count;
	bool has_all_symbols;
	void (*visit)(void *context, const struct elf_function *function);
	void *context;
};

static bool to_file_offset(const struct search *search, uint64_t address, uint64_t *ret)
{
	for (const GElf_Phdr *code = search->code; code < search->code + search->code_count;
	     code++) {
		if (address - code->p_vaddr < code->p_filesz) {
			*ret = address - code->p_vaddr + code->p_offset;
			return true;
		}
	}
	return false;
}

static void search_table(struct search *search, Elf *elf, Elf_Data *table, size_t strings)
{
	GElf_Sym symbol;
	for (int i = 0; gelf_getsym(table, i, &symbol); i++) {
		int type = GELF_ST_TYPE(symbol.st_info);
		struct elf_function function = {
			.bytes = symbol.st_size,
			.is_local = GELF_ST_BIND(symbol.st_info) == STB_LOCAL,
			.is_resolver = type == STT_GNU_IFUNC,
		};
		if ((type != STT_FUNC && !function.is_resolver) || symbol.st_shndx == SHN_UNDEF ||
		    !to_file_offset(search, symbol.st_value, &function.offset))
			continue;
		function.name = elf_strptr(elf, strings, symbol.st_name);
		if (function.name && *function.name)
			search->visit(search->context, &function);
	}
}

static void search_file(struct search *search, Elf *elf)
{
	GElf_Shdr header;
	for (Elf_Scn *section = NULL; elf && (section = elf_nextscn(elf, section));) {
		if (!gelf_getshdr(section, &header) ||
		    (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
			continue;
		search->has_all_symbols |= header.sh_type == SHT_SYMTAB;
		Elf_Data *table = elf_getdata(section, NULL);
		if (table)
			search_table(search, elf, table, header.sh_link);
	}
}

static void visit_go(void *context, const struct go_function *go)
{
	const struct search *search = context;
	struct elf_function function = {.name = go->name, .bytes = go->bytes};
	if (to_file_offset(search, go->address, &function.offset))
		search->visit(search->context, &function);
}

void elf_each_function(const struct elf_file *file, const struct elf_file *debug,
		       void (*visit)(void *context, const struct elf_function *function),
		       void *context)
{
	struct search search = {.visit = visit, .context = context};
	GElf_Phdr segment;
	for (int i = 0; i < SEGMENTS_MAX && gelf_getphdr(file->elf, i, &segment); i++)
		if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X))
			search.code[search.code_count++] = segment;
	for (size_t i = 0; file->has_code_bias && i < search.code_count; i++) {
		search.code[i].p_offset = search.code[i].p_vaddr - file->code_bias;
		search.code[i].p_filesz = search.code[i].p_memsz;
	}
	search_file(&search, file->elf);
	search_file(&search, debug->elf);
	if (!search.has_all_symbols)
		go_each_function(file, visit_go, &search);
}

struct naming {
	const uint64_t *offsets;
	struct elf_function *best;
	size_t count;
};

/* The innermost function, under the alias that people know: malloc, not __libc_malloc. */
static bool is_better(const struct elf_function *new, const struct elf_function *old)
{
	if (!old->name || new->bytes != old->bytes)
		return !old->name || new->bytes < old->bytes;
	size_t new_prefix = strspn(new->name, "_"), old_prefix = strspn(old->name, "_");
	if (new_prefix != old_prefix)
		return new_prefix < old_prefix;
	if (new->is_local != old->is_local)
		return old->is_local;
	return strcspn(new->name, "@") < strcspn(old->name, "@");
}

static void consider(void *context, const struct elf_function *function)
{
	struct naming *naming = context;
	for (size_t at = bisect(i, 0, naming->count, naming->offsets[i] < function->offset);
	     at < naming->count && naming->offsets[at] - function->offset < function->bytes; at++)
		if (is_better(function, &naming->best[at]))
			naming->best[at] = *function;
}

int elf_find_functions(const struct elf_file *file, const struct elf_file *debug,
		       const uint64_t *offsets, size_t count, function_callback found,
		       void *context)
{
	AUTO_FREE struct elf_function *best = calloc(count + 1, sizeof(*best));
	if (!best)
		return -ENOMEM;
	elf_each_function(file, debug, consider,
			  &(struct naming){.offsets = offsets, .best = best, .count = count});
	for (size_t i = 0; i < count; i++) {
		if (!best[i].name ||
		    (i && best[i - 1].name == best[i].name && best[i - 1].offset == best[i].offset))
			continue;
		char name[STATE_TEXT_MAX_BYTES + 1];
		snprintf(name, sizeof(name), "%.*s", (int)strcspn(best[i].name, "@"), best[i].name);
		found(context, best[i].offset, best[i].bytes, name);
	}
	return 0;
}
