#include "sdt.h"

#include <gelf.h>
#include <stdio.h>

#define SDT_NOTE_TYPE 3
#define SDT_NOTE_NAME "stapsdt"
#define OPERANDS_MAX 32

struct site {
	const struct arch *arch;
	const struct functions *functions;
	uint64_t bias; /* the marker's address, less its offset */
};

static bool find_symbol(void *context, const char *name, size_t length, uint64_t *ret)
{
	const struct site *site = context;
	const struct code_symbol *symbol = functions_symbol(site->functions, name, length);
	*ret = symbol ? symbol->address - site->bias : 0;
	return symbol;
}

static void add_operands(struct marker *marker, const char *text, struct site *site)
{
	for (unsigned count = 0; *(text += strspn(text, " ")) && count < OPERANDS_MAX;) {
		char operand[256], name[16];
		size_t length = 0;
		/* Compilers put spaces within the brackets. */
		for (bool is_inside = false; *text && (is_inside || *text != ' '); text++) {
			is_inside = strchr("([", *text) || (is_inside && !strchr(")]", *text));
			if (*text != ' ' && length + 1 < sizeof(operand))
				operand[length++] = *text;
		}
		operand[length] = '\0';
		snprintf(name, sizeof(name), "arg%u", ++count);
		struct sdt_fetch fetch;
		bool is_there = length + 1 < sizeof(operand) &&
				site->arch->translate_operand(
					operand,
					&(struct sdt_symbols){.find = find_symbol, .context = site},
					&fetch);
		fetches_add(&marker->fetches, name, is_there ? fetch.text : NULL);
	}
}

static bool add_marker(const struct binary *binary, const struct functions *functions,
		       struct cursor note, markers *found)
{
	struct {
		uint64_t address, base, semaphore;
	} head;
	const char *provider =
		cursor_copy(&note, &head, sizeof(head)) ? cursor_string(&note) : NULL;
	const char *name = provider ? cursor_string(&note) : NULL,
		   *operands = name ? cursor_string(&note) : NULL;
	GElf_Shdr base;
	/* prelink moves the sections, and not the notes. */
	Elf_Scn *section = elf_section(&binary->file, ".stapsdt.base");
	uint64_t shift =
		operands && section && gelf_getshdr(section, &base) ? base.sh_addr - head.base : 0;
	struct marker marker = {0};
	if (!operands || !*name || !head.address ||
	    !elf_offset_of(&binary->file, head.address + shift, true, &marker.offset) ||
	    (head.semaphore && !elf_offset_of(&binary->file, head.semaphore + shift, false,
					      &marker.semaphore_offset)))
		return true;
	char group[256];
	snprintf(group, sizeof(group), SDT_GROUP_PREFIX "%s", provider);
	marker.group = probe_name_of(group, "");
	marker.event = probe_name_of(name, "");
	add_operands(&marker, operands,
		     &(struct site){.arch = elf_arch(&binary->file),
				    .functions = functions,
				    .bias = head.address + shift - marker.offset});
	if (vec_push(found, marker))
		return true;
	fetches_clear(&marker.fetches);
	return false;
}

static int by_name(const void *left, const void *right)
{
	const struct marker *a = left, *b = right;
	return strcmp(a->group.text, b->group.text) ?: strcmp(a->event.text, b->event.text) ?: COMPARE(a->offset, b->offset);
}

bool markers_find(const struct binary *binary, const struct functions *functions, markers *found)
{
	Elf_Scn *section =
		binary->kind == BUILD_USER ? elf_section(&binary->file, ".note.stapsdt") : NULL;
	Elf_Data *notes = section ? elf_getdata(section, NULL) : NULL;
	GElf_Nhdr note;
	for (size_t at = 0, name, body;
	     notes && (at = gelf_getnote(notes, at, &note, &name, &body));) {
		const char *data = notes->d_buf;
		if (note.n_type == SDT_NOTE_TYPE && note.n_namesz == sizeof(SDT_NOTE_NAME) &&
		    memcmp(data + name, SDT_NOTE_NAME, sizeof(SDT_NOTE_NAME)) == 0 &&
		    !add_marker(binary, functions, cursor_over(data + body, note.n_descsz), found))
			return false;
	}
	vec_sort(found, by_name);
	return true;
}

void markers_clear(markers *found)
{
	vec_each(marker, found)
		fetches_clear(&marker->fetches);
	vec_clear(found);
}
