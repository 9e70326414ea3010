#include "functions.h"

#include "demangle.h"

#include <gelf.h>
#include <stdio.h>

#define NAME_MAX_BYTES 1024
#define NESTING_MAX 32

struct described {
	Dwarf_Die die;
	struct copy_facts facts;
	bool has_symbol, is_first_range;
};

struct listing {
	const struct binary *binary;
	struct functions *functions;
	VEC(struct described) described;
	struct idmap by_address;
	struct name_table defined; /* the symbols that have a description of their own */
	struct copy_facts unit;
	bool is_out_of_memory;
};

static void listing_clear(struct listing *listing)
{
	vec_clear(&listing->described);
	idmap_clear(&listing->by_address);
	name_table_clear(&listing->defined);
}

static void add_symbol(struct listing *listing, const char *name, const GElf_Sym *symbol,
		       uint64_t address, uint32_t section)
{
	int type = GELF_ST_TYPE(symbol->st_info);
	if (!name || !*name || symbol->st_shndx == SHN_UNDEF || type == STT_FILE ||
	    type == STT_SECTION || type == STT_TLS)
		return;
	listing->is_out_of_memory |= !vec_push(
		&listing->functions->symbols,
		(struct code_symbol){.name = name,
				     .address = address,
				     .section = section,
				     .is_function = type == STT_FUNC || type == STT_GNU_IFUNC,
				     .is_local = GELF_ST_BIND(symbol->st_info) == STB_LOCAL,
				     .is_resolver = type == STT_GNU_IFUNC});
}

static void add_symbols(struct listing *listing, Elf *elf)
{
	GElf_Shdr header;
	GElf_Sym symbol;
	for (Elf_Scn *section = NULL; elf && (section = elf_nextscn(elf, section));) {
		if (!gelf_getshdr(section, &header) ||
		    (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
			continue;
		Elf_Data *table = elf_getdata(section, NULL);
		for (int i = 0; table && gelf_getsym(table, i, &symbol); i++)
			add_symbol(listing, elf_strptr(elf, header.sh_link, symbol.st_name),
				   &symbol, symbol.st_value, 0);
	}
}

static void add_module_symbols(struct listing *listing, Dwfl_Module *module)
{
	for (int i = 0, count = dwfl_module_getsymtab(module); i < count; i++) {
		GElf_Sym symbol;
		GElf_Addr address = 0;
		GElf_Word section = 0;
		const char *name =
			dwfl_module_getsym_info(module, i, &symbol, &address, &section, NULL, NULL);
		add_symbol(listing, name, &symbol, address, section);
	}
}

static const char *text_of(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	return dwarf_attr_integrate(die, name, &attribute) ? dwarf_formstring(&attribute) : NULL;
}

static const char *symbol_name_of(Dwarf_Die *die)
{
	return text_of(die, DW_AT_linkage_name) ?: dwarf_diename(die);
}

static void describe(struct listing *listing, Dwarf_Die *die)
{
	const char *own = dwarf_hasattr(die, DW_AT_declaration) || dwarf_hasattr(die, DW_AT_inline)
				  ? NULL
				  : symbol_name_of(die);
	listing->is_out_of_memory |= own && name_table_add(&listing->defined, own) == NO_INDEX;
	if (!dwarf_hasattr(die, DW_AT_low_pc) && !dwarf_hasattr(die, DW_AT_ranges)) {
		const char *name = dwarf_hasattr(die, DW_AT_inline) ? dwarf_diename(die) : NULL;
		listing->is_out_of_memory |=
			name && name_table_add(&listing->functions->inlined, name) == NO_INDEX;
		return;
	}
	struct described described = {.die = *die, .facts = listing->unit, .is_first_range = true};
	Dwarf_Addr base, end;
	for (ptrdiff_t at = 0;
	     (at = dwarf_ranges(die, at, &base, &described.facts.entry, &end)) > 0;
	     described.is_first_range = false) {
		/* A linker leaves the address 0 for code that it has dropped. */
		if (!described.facts.entry ||
		    idmap_get(&listing->by_address, described.facts.entry) != NO_INDEX)
			continue;
		listing->is_out_of_memory |=
			!idmap_push(&listing->by_address, described.facts.entry,
				    &listing->described, described);
	}
}

/* NOLINTNEXTLINE(misc-no-recursion): scopes nest. */
static void walk_scope(struct listing *listing, Dwarf_Die *scope, unsigned depth)
{
	each_child(child, scope) {
		int tag = dwarf_tag(&child);
		if (tag == DW_TAG_subprogram)
			describe(listing, &child);
		/* C has functions only at the top, and a kernel's other entries are many. */
		if (!listing->unit.is_c && depth < NESTING_MAX &&
		    (tag == DW_TAG_namespace || tag == DW_TAG_subprogram ||
		     tag == DW_TAG_lexical_block || type_is_record(&child)))
			walk_scope(listing, &child, depth + 1);
	}
}

static struct copy_facts facts_of_unit(Dwarf_Die *unit)
{
	/* The last two of each list are from DWARF 6, and compilers use them already. */
	static const int c[] = {DW_LANG_C89, DW_LANG_C, DW_LANG_C99, DW_LANG_C11, 0x2c, 0x3e};
	static const int cxx[] = {DW_LANG_C_plus_plus,
				  DW_LANG_C_plus_plus_03,
				  DW_LANG_C_plus_plus_11,
				  DW_LANG_C_plus_plus_14,
				  0x2a,
				  0x2b};
	struct copy_facts facts = {
		.is_by_gcc = strncmp(text_of(unit, DW_AT_producer) ?: "", "GNU ", 4) == 0};
	facts.is_link_time = strncmp(text_of(unit, DW_AT_producer) ?: "", "GNU GIMPLE", 10) == 0;
	int language = dwarf_srclang(unit);
	for (size_t i = 0; i < ARRAY_SIZE(c); i++) {
		facts.is_c |= language == c[i];
		facts.is_cxx |= language == cxx[i];
	}
	return facts;
}

static int walk_units(struct listing *listing, const struct debuginfo *debug, struct error *err)
{
	Dwarf_Die unit, split;
	uint8_t type;
	int r;
	for (Dwarf_CU *at = NULL;
	     (r = dwarf_get_units(debug->dwarf, at, &at, NULL, &type, &unit, &split)) == 0;) {
		if (type == DW_UT_skeleton && !split.addr)
			return fail(err, -ENOENT, "%s keeps its DWARF in %s, which is not beside it or in %s, or is of another build", debug->path,
				    text_of(&unit, DW_AT_dwo_name) ?: text_of(&unit, DW_AT_GNU_dwo_name) ?: "a .dwo file",
				    text_of(&unit, DW_AT_comp_dir) ?: "the folder of the build");
		Dwarf_Die *full = type == DW_UT_skeleton ? &split : &unit;
		listing->unit = facts_of_unit(full);
		if ((type == DW_UT_compile || type == DW_UT_skeleton) &&
		    dwarf_srclang(full) != DW_LANG_Mips_Assembler)
			walk_scope(listing, full, 0);
	}
	return r < 0 ? fail(err, -EBADMSG, "the DWARF in %s is damaged: %s", debug->path,
			    dwarf_errmsg(-1))
		     : 0;
}

/* From "void ns::f<int>(int) const" to "ns::f<int>". */
static void trim_demangled(const char *whole, char name[NAME_MAX_BYTES])
{
	const char *end = strrchr(whole, ')'), *start;
	for (int depth = 0; end && end > whole && (depth += (*end == ')') - (*end == '('));)
		end--;
	end = end ? end : whole + strlen(whole);
	const char *symbolic = strstr(whole, "operator");
	int depth = 0;
	for (start = symbolic && symbolic < end ? symbolic : end;
	     start > whole && (depth || start[-1] != ' '); start--)
		depth += (start[-1] == '>' || start[-1] == ')') -
			 (start[-1] == '<' || start[-1] == '(');
	snprintf(name, NAME_MAX_BYTES, "%.*s", (int)(end - start), start);
	static const char anonymous[] = "(anonymous namespace)::";
	for (char *at; (at = strstr(name, anonymous));)
		memmove(at, at + strlen(anonymous), strlen(at + strlen(anonymous)) + 1);
	for (char *at; (at = strstr(name, "[abi:")) && strchr(at, ']');)
		memmove(at, strchr(at, ']') + 1, strlen(strchr(at, ']')));
}

/* Whether a symbol's suffix marks code that is called in other ways than its function, like
 * ".resume" or "._omp_fn.0". */
static bool is_other_code(const char *suffix)
{
	static const char *const copies[] = {"isra",	 "constprop",	"part",
					     "lto_priv", "localalias",	"llvm",
					     "__uniq",	 "specialized", "argprom"};
	for (size_t length; *suffix == '.'; suffix += length) {
		length = strcspn(++suffix, ".@");
		bool is_known = strspn(suffix, "0123456789") == length;
		for (size_t i = 0; i < ARRAY_SIZE(copies); i++)
			is_known |= strlen(copies[i]) == length &&
				    strncmp(suffix, copies[i], length) == 0;
		if (!is_known)
			return true;
	}
	return false;
}

/* Whether the linker merged this function with the one that `die` describes. A mere alias differs
 * in having no DWARF of its own. */
static bool is_folded(const struct listing *listing, const char *symbol, Dwarf_Die *die)
{
	char name[NAME_MAX_BYTES];
	snprintf(name, sizeof(name), "%.*s", (int)strcspn(symbol, ".@"), symbol);
	return strcmp(name, symbol_name_of(die) ?: "") != 0 &&
	       name_table_find(&listing->defined, name) != NO_INDEX;
}

static void add_copy(struct listing *listing, const char *symbol, struct function_copy copy)
{
	char name[NAME_MAX_BYTES];
	/* Outside C and C++, a dot may be part of the name, as in Go. */
	bool is_whole = copy.has_die && !copy.facts.is_c && !copy.facts.is_cxx;
	snprintf(name, sizeof(name), "%.*s", (int)strcspn(symbol, is_whole ? "@" : ".@"), symbol);
	AUTO_FREE char *demangled = demangle(name);
	if (demangled && strstr(demangled, "thunk to "))
		return;
	if (demangled)
		trim_demangled(demangled, name);
	if (!*name)
		return;
	const char *suffix = strchrnul(symbol, '.');
	if (!is_whole && is_other_code(suffix))
		snprintf(name + strlen(name), sizeof(name) - strlen(name), "%s", suffix);
	if (copy.has_die && !is_other_code(suffix) && is_folded(listing, symbol, &copy.die))
		copy.has_die = false;
	copy.facts.arch = elf_arch(&listing->binary->file);
	copy.name = name_table_add(&listing->functions->names, name);
	listing->is_out_of_memory |=
		copy.name == NO_INDEX || !vec_push(&listing->functions->copies, copy);
}

static bool is_entered(const struct code_symbol *symbol)
{
	/* The last two name the padding before a kernel's function. */
	return symbol->is_function && !strstr(symbol->name, ".cold") &&
	       strncmp(symbol->name, "__pfx_", 6) != 0 && strncmp(symbol->name, "__cfi_", 6) != 0;
}

static void learn_from_symbol(struct function_copy *copy, const struct code_symbol *symbol)
{
	static const char *const changes[] = {".isra", ".constprop", ".part", ".specialized",
					      ".argprom"};
	const char *suffix = strchrnul(symbol->name, '.');
	for (size_t i = 0; *suffix && i < ARRAY_SIZE(changes); i++)
		copy->facts.is_clone |= strstr(suffix, changes[i]) != NULL;
	copy->facts.is_clone |= is_other_code(suffix);
	copy->is_piece |= strstr(suffix, ".part") != NULL;
	copy->facts.may_lack_result |= copy->is_piece || strstr(suffix, ".isra");
	copy->facts.is_exported |= !symbol->is_local && !*suffix;
}

/* Takes the symbols of one address. */
static void add_address(struct listing *listing, const struct code_symbol *first,
			const struct code_symbol *end)
{
	struct described *described =
		vec_at(&listing->described, idmap_get(&listing->by_address, first->address));
	struct function_copy copy = {.facts.entry = first->address};
	if (described)
		copy = (struct function_copy){
			.facts = described->facts, .die = described->die, .has_die = true};
	bool has_entry = false;
	for (const struct code_symbol *symbol = first; symbol < end; symbol++) {
		if (described)
			described->has_symbol |= symbol->is_function;
		if (is_entered(symbol))
			learn_from_symbol(&copy, symbol);
	}
	for (const struct code_symbol *symbol = first; symbol < end; symbol++) {
		if (!is_entered(symbol))
			continue;
		has_entry = true;
		copy.section = symbol->section;
		copy.is_resolver = symbol->is_resolver;
		add_copy(listing, symbol->name, copy);
	}
	/* The source's name may differ from the symbol's, so it is listed too. */
	const char *name =
		has_entry && described && copy.facts.is_c ? dwarf_diename(&copy.die) : NULL;
	copy.is_resolver = false;
	if (name)
		add_copy(listing, name, copy);
}

static void add_copies(struct listing *listing)
{
	const struct code_symbol *all = listing->functions->symbols.items;
	for (size_t first = 0, end, count = listing->functions->symbols.count; first < count;
	     first = end) {
		for (end = first + 1; end < count && all[end].address == all[first].address;)
			end++;
		add_address(listing, all + first, all + end);
	}
	/* A function without a symbol may be a clone, since only the symbol's suffix would tell. */
	vec_each(described, &listing->described) {
		const char *name = described->has_symbol || !described->is_first_range ||
						   listing->binary->kind == BUILD_MODULE
					   ? NULL
					   : symbol_name_of(&described->die);
		described->facts.is_clone = described->facts.may_lack_result = true;
		described->facts.is_by_gcc = false;
		if (name)
			add_copy(listing, name,
				 (struct function_copy){.facts = described->facts,
							.die = described->die,
							.has_die = true});
	}
}

static int by_address(const void *left, const void *right)
{
	return COMPARE(((const struct code_symbol *)left)->address,
		       ((const struct code_symbol *)right)->address);
}

static int by_name_then_entry(const void *left, const void *right)
{
	const struct function_copy *a = left, *b = right;
	int order = COMPARE(a->name, b->name) ?: COMPARE(a->facts.entry, b->facts.entry);
	return order ?: COMPARE(b->is_resolver, a->is_resolver);
}

int functions_find(const struct binary *binary, const struct debuginfo *debug,
		   struct functions *functions, struct error *err)
{
	AUTO_VALUE(listing_clear)
	struct listing listing = {.binary = binary, .functions = functions};
	if (debug->module) {
		add_module_symbols(&listing, debug->module);
	} else {
		add_symbols(&listing, binary->file.elf);
		if (strcmp(debug->path, binary->file_path) != 0)
			add_symbols(&listing, debug->file.elf);
	}
	vec_sort(&functions->symbols, by_address);
	int r = debug->dwarf ? walk_units(&listing, debug, err) : 0;
	if (r < 0)
		return r;
	add_copies(&listing);
	/* Names are numbered by their first address, and neighbours compress well. */
	vec_sort(&functions->copies, by_name_then_entry);
	size_t kept = 0;
	vec_each(copy, &functions->copies) {
		const struct function_copy *last = kept ? &functions->copies.items[kept - 1] : NULL;
		if (!last || last->name != copy->name || last->facts.entry != copy->facts.entry)
			functions->copies.items[kept++] = *copy;
	}
	functions->copies.count = kept;
	return listing.is_out_of_memory ? fail_memory(err) : 0;
}

void functions_clear(struct functions *functions)
{
	vec_clear(&functions->symbols);
	vec_clear(&functions->copies);
	name_table_clear(&functions->names);
	name_table_clear(&functions->inlined);
}

const struct code_symbol *functions_symbol(const struct functions *functions, const char *name,
					   size_t length)
{
	const struct code_symbol *found = NULL;
	vec_each(symbol, &functions->symbols) {
		if (strncmp(symbol->name, name, length) != 0 || symbol->name[length])
			continue;
		if (found && found->address != symbol->address)
			return NULL;
		found = symbol;
	}
	return found;
}
