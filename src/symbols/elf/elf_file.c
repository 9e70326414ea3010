#include "elf_file.h"

#include "fail.h"
#include "fileio.h"

#include <gelf.h>
#include <sys/auxv.h>
#include <sys/stat.h>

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
	*ret = (struct elf_file){.fd = take_fd(&fd), .elf = elf};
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
	*ret = (struct elf_file){.fd = -1, .elf = elf};
	return 0;
}

void elf_file_close(struct elf_file *file)
{
	if (file->elf) {
		elf_end(TAKE(file->elf));
		close_fd(&file->fd);
		vec_each(section, &file->unpacked)
			free(*section);
		vec_clear(&file->unpacked);
	}
}

const struct arch *elf_arch(const struct elf_file *file)
{
	const Elf64_Ehdr *header = elf64_getehdr(file->elf);
	return header ? arch_of_elf_machine(header->e_machine) : NULL;
}

struct cursor notes_build_id(struct cursor notes)
{
	for (Elf32_Nhdr note; cursor_copy(&notes, &note, sizeof(note));) {
		const void *name = cursor_take(&notes, ROUND_UP((size_t)note.n_namesz, 4));
		const void *value = cursor_take(&notes, note.n_descsz);
		cursor_take(&notes, -note.n_descsz % 4);
		if (!name || !value)
			break;
		/* Xen has a note of the same type. */
		if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == 4 &&
		    memcmp(name, "GNU", 4) == 0 && note.n_descsz)
			return cursor_over(value, note.n_descsz);
	}
	return cursor_over(NULL, 0);
}

static bool build_id_in_notes(struct cursor notes, struct file_identity *identity)
{
	struct cursor id = notes_build_id(notes);
	/* The kernel ignores a longer id too. */
	if (!id.size || id.size > BUILD_ID_MAX_BYTES)
		return false;
	identity->build_id_bytes = (uint32_t)id.size;
	memcpy(identity->build_id, id.data, id.size);
	return true;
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
	/* What dwz shares between files has no segments. */
	return !gelf_getphdr(file->elf, 0, &segment) &&
	       build_id_in_notes(elf_section_bytes(file, ".note.gnu.build-id"), identity);
}

bool kernel_build_id(struct file_identity *identity)
{
	AUTO_VALUE(bytes_clear) struct bytes notes = {0};
	return read_file(AT_FDCWD, "/sys/kernel/notes", 65536, &notes) == 0 &&
	       build_id_in_notes(cursor_over(notes.data, notes.size), identity);
}

bool elf_has_build_id(const struct elf_file *file, const struct file_identity *wanted)
{
	struct file_identity found = {0};
	return elf_build_id(file, &found) && found.build_id_bytes == wanted->build_id_bytes &&
	       memcmp(found.build_id, wanted->build_id, found.build_id_bytes) == 0;
}

static bool is_code(const GElf_Phdr *segment)
{
	return segment->p_type == PT_LOAD && (segment->p_flags & PF_X);
}

bool elf_address_of(const struct elf_file *file, uint64_t offset, uint64_t *ret)
{
	if (file->has_code_bias) {
		*ret = offset + file->code_bias;
		return true;
	}
	GElf_Phdr segment;
	for (int i = 0; i < SEGMENTS_MAX && gelf_getphdr(file->elf, i, &segment); i++) {
		if (is_code(&segment) && offset - segment.p_offset < segment.p_filesz) {
			*ret = offset - segment.p_offset + segment.p_vaddr;
			return true;
		}
	}
	return false;
}

bool elf_offset_of(const struct elf_file *file, uint64_t address, bool in_code, uint64_t *ret)
{
	GElf_Phdr segment;
	for (int i = 0; i < SEGMENTS_MAX && gelf_getphdr(file->elf, i, &segment); i++) {
		if ((in_code ? is_code(&segment) : segment.p_type == PT_LOAD) &&
		    address - segment.p_vaddr < segment.p_filesz) {
			*ret = address - segment.p_vaddr + segment.p_offset;
			return true;
		}
	}
	return false;
}

Elf_Scn *elf_section(const struct elf_file *file, const char *name)
{
	size_t names;
	GElf_Shdr header;
	if (elf_getshdrstrndx(file->elf, &names) < 0)
		return NULL;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		const char *found = gelf_getshdr(section, &header)
					    ? elf_strptr(file->elf, names, header.sh_name)
					    : NULL;
		if (found && strcmp(found, name) == 0)
			return section;
	}
	return NULL;
}

struct cursor elf_bytes_of(Elf_Scn *section)
{
	const Elf_Data *data = section ? elf_rawdata(section, NULL) : NULL;
	return data && data->d_buf ? cursor_over(data->d_buf, data->d_size) : cursor_over(NULL, 0);
}

struct cursor elf_section_bytes(const struct elf_file *file, const char *name)
{
	return elf_bytes_of(elf_section(file, name));
}

struct cursor elf_bytes_from(const struct elf_file *file, uint64_t address)
{
	GElf_Shdr header;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_ALLOC) ||
		    header.sh_type != SHT_PROGBITS || address - header.sh_addr >= header.sh_size)
			continue;
		struct cursor bytes = elf_bytes_of(section);
		if (cursor_take(&bytes, address - header.sh_addr))
			return cursor_over(bytes.data + bytes.offset, cursor_left(&bytes));
	}
	return cursor_over(NULL, 0);
}
