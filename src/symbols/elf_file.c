#include "elf_file.h"

#include "fail.h"
#include "fileio.h"

#include <gelf.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#define SEGMENTS_MAX 64

int elf_file_open(const char *path, struct elf_file *ret)
{
	AUTO_CLOSE int handle = open(path, O_PATH | O_CLOEXEC);
	struct stat status;
	if (handle < 0 || fstat(handle, &status) < 0)
		return negative_errno();
	/* The size also keeps us from reading the files of /proc. */
	if (!S_ISREG(status.st_mode) || status.st_size < (off_t)sizeof(Elf32_Ehdr))
		return -ENOEXEC;
	AUTO_CLOSE int fd = reopen(handle, O_RDONLY | O_NONBLOCK);
	if (fd < 0)
		return fd;
	elf_version(EV_CURRENT);
	/* Not mapped, so that a file that shrinks cannot raise SIGBUS. */
	Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
	if (elf_kind(elf) != ELF_K_ELF) {
		elf_end(elf);
		return -ENOEXEC;
	}
	*ret = (struct elf_file){take_fd(&fd), elf};
	return 0;
}

int elf_file_open_vdso(struct elf_file *ret)
{
	Elf64_Ehdr *header = (Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	if (!header)
		return -ENOENT;
	elf_version(EV_CURRENT);
	Elf *elf = elf_memory((char *)header,
			      header->e_shoff + (size_t)header->e_shnum * header->e_shentsize);
	if (!elf)
		return -ENOEXEC;
	*ret = (struct elf_file){-1, elf};
	return 0;
}

void elf_file_close(struct elf_file *file)
{
	if (file->elf) {
		elf_end(TAKE(file->elf));
		close_fd(&file->fd);
	}
}

static bool build_id_in_notes(struct cursor notes, struct file_identity *identity)
{
	for (Elf32_Nhdr note; cursor_copy(&notes, &note, sizeof(note));) {
		const void *name = cursor_take(&notes, ROUND_UP((size_t)note.n_namesz, 4));
		const void *value = cursor_take(&notes, ROUND_UP((size_t)note.n_descsz, 4));
		if (!name || !value)
			break;
		/* Xen has a note of the same type. Like the kernel, we take no longer id. */
		if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == 4 &&
		    memcmp(name, "GNU", 4) == 0 && note.n_descsz &&
		    note.n_descsz <= BUILD_ID_MAX_BYTES) {
			identity->build_id_bytes = note.n_descsz;
			memcpy(identity->build_id, value, note.n_descsz);
			return true;
		}
	}
	return false;
}

bool elf_build_id(const struct elf_file *file, struct file_identity *identity)
{
	GElf_Phdr segment;
	for (int i = 0; i < SEGMENTS_MAX && gelf_getphdr(file->elf, i, &segment); i++) {
		if (segment.p_type != PT_NOTE)
			continue;
		const Elf_Data *notes =
			elf_getdata_rawchunk(file->elf, (int64_t)segment.p_offset,
					     LESSER(segment.p_filesz, 65536), ELF_T_BYTE);
		if (notes && build_id_in_notes(cursor_over(notes->d_buf, notes->d_size), identity))
			return true;
	}
	return false;
}

bool kernel_build_id(struct file_identity *identity)
{
	AUTO_VALUE(bytes_clear) struct bytes notes = {0};
	return read_file(AT_FDCWD, "/sys/kernel/notes", 65536, &notes) == 0 &&
	       build_id_in_notes(cursor_over(notes.data, notes.size), identity);
}

struct build_id_text build_id_text(const struct file_identity *identity)
{
	struct build_id_text out = {{0}};
	for (size_t i = 0; i < identity->build_id_bytes; i++)
		snprintf(out.text + 2 * i, 3, "%02x", identity->build_id[i]);
	return out;
}

struct candidate {
	const char *name;
	uint64_t offset, bytes;
	bool local;
};

struct search {
	GElf_Phdr code[SEGMENTS_MAX];
	size_t code_count;
	const uint64_t *offsets;
	struct candidate *best;
	size_t count;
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

/* The innermost function, under the alias that people know: malloc, not __libc_malloc. */
static bool is_better(const struct candidate *new, const struct candidate *old)
{
	if (!old->name || new->bytes != old->bytes)
		return !old->name || new->bytes < old->bytes;
	size_t new_prefix = strspn(new->name, "_"), old_prefix = strspn(old->name, "_");
	if (new_prefix != old_prefix)
		return new_prefix < old_prefix;
	if (new->local != old->local)
		return old->local;
	return strcspn(new->name, "@") < strcspn(old->name, "@");
}

static size_t first_at_or_after(const struct search *search, uint64_t offset)
{
	size_t low = 0;
	for (size_t high = search->count; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (search->offsets[middle] < offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void search_table(struct search *search, Elf *elf, Elf_Data *table, size_t strings)
{
	GElf_Sym symbol;
	for (int i = 0; gelf_getsym(table, i, &symbol); i++) {
		int type = GELF_ST_TYPE(symbol.st_info);
		struct candidate candidate = {
			.bytes = symbol.st_size,
			.local = GELF_ST_BIND(symbol.st_info) == STB_LOCAL,
		};
		if ((type != STT_FUNC && type != STT_GNU_IFUNC) || symbol.st_shndx == SHN_UNDEF ||
		    !to_file_offset(search, symbol.st_value, &candidate.offset))
			continue;
		for (size_t at = first_at_or_after(search, candidate.offset);
		     at < search->count && search->offsets[at] - candidate.offset < candidate.bytes;
		     at++) {
			candidate.name = elf_strptr(elf, strings, symbol.st_name);
			if (candidate.name && *candidate.name &&
			    is_better(&candidate, &search->best[at]))
				search->best[at] = candidate;
		}
	}
}

static void search_file(struct search *search, Elf *elf)
{
	GElf_Shdr header;
	for (Elf_Scn *section = NULL; elf && (section = elf_nextscn(elf, section));) {
		if (!gelf_getshdr(section, &header) ||
		    (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
			continue;
		Elf_Data *table = elf_getdata(section, NULL);
		if (table)
			search_table(search, elf, table, header.sh_link);
	}
}

int elf_find_functions(const struct elf_file *file, const struct elf_file *debug,
		       const uint64_t *offsets, size_t count, function_callback found,
		       void *context)
{
	AUTO_FREE struct candidate *best = calloc(count + 1, sizeof(*best));
	if (!best)
		return -ENOMEM;
	struct search search = {.offsets = offsets, .best = best, .count = count};
	GElf_Phdr segment;
	for (int i = 0; i < SEGMENTS_MAX && gelf_getphdr(file->elf, i, &segment); i++)
		if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X))
			search.code[search.code_count++] = segment;
	search_file(&search, file->elf);
	search_file(&search, debug->elf);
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
