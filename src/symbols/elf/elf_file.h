/* Opens ELF files, which may come from any user, and reads their build-ids and layout. */
#pragma once

#include "arch.h"
#include "cleanup.h"
#include "state_record.h"

#include <libelf.h>

/* How many of a file's program headers are looked at. */
#define SEGMENTS_MAX 64

struct elf_file {
	int fd;
	Elf *elf;
	/* If set, this leads from the offsets of its code to their addresses, and no segment does.
	 */
	bool has_code_bias;
	uint64_t code_bias;
	VEC(void *) unpacked; /* the sections that libelf has been given in place of packed ones */
};

/* Opens only a regular file, so that a device or a FIFO under the name has no effect. */
int elf_file_open(const char *path, struct elf_file *ret);
/* The vDSO that the running kernel gives to 64-bit programs. */
int elf_file_open_vdso(struct elf_file *ret);
/* Accepts one that is all zeros. */
void elf_file_close(struct elf_file *file);

/* NULL unless it is a 64-bit file for an architecture that has a row. */
const struct arch *elf_arch(const struct elf_file *file);

/* The bytes of the build-id among raw notes, however many; none if there is no such note. */
struct cursor notes_build_id(struct cursor notes);
/* These fill in the build-id alone, and return false if there is none. */
bool elf_build_id(const struct elf_file *file, struct file_identity *identity);
bool kernel_build_id(struct file_identity *identity);
bool elf_has_build_id(const struct elf_file *file, const struct file_identity *wanted);

/* From an offset in the file's code to the address that the linker gave it. */
bool elf_address_of(const struct elf_file *file, uint64_t offset, uint64_t *ret);
/* The reverse. With `in_code` it looks only in code, and else in all that is loaded. */
bool elf_offset_of(const struct elf_file *file, uint64_t address, bool in_code, uint64_t *ret);
/* NULL if it has none of that name. */
Elf_Scn *elf_section(const struct elf_file *file, const char *name);
/* Empty if the file has no such section. */
struct cursor elf_section_bytes(const struct elf_file *file, const char *name);
struct cursor elf_bytes_of(Elf_Scn *section);
/* From an address that the linker gave, to the end of its section. */
struct cursor elf_bytes_from(const struct elf_file *file, uint64_t address);
