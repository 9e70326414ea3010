/* Finds the symbols and DWARF that have been taken out of a file, and only that build's. */
#pragma once

#include "elf_file.h"
#include "fail.h"

#define DEBUG_ROOT "/usr/lib/debug"

/*
 * By its build-id or its .gnu_debuglink, here or under the root of `pid`; or else the symbols in
 * its .gnu_debugdata. These leave `ret` as it is if there is none.
 */
void elf_file_open_debug(const struct elf_file *file, uint32_t pid, struct elf_file *ret);
/* For a file that is not at hand. It also looks in the probe cache, and then asks debuginfod. */
void elf_file_open_by_build_id(const struct file_identity *identity, struct elf_file *ret);
/*
 * Gets a debug file from the servers in DEBUGINFOD_URLS, and returns its path for the caller to
 * free. NULL if they have none, and then `err` is set only if they could not be asked.
 */
char *debug_file_fetch(const char *build_id, struct error *err);
/* The file into which dwz has moved a part of a debug file's DWARF. */
void elf_file_open_shared_debug(const struct elf_file *debug, uint32_t pid, struct elf_file *ret);

/* The checksum of the whole file, by which .gnu_debuglink knows it. */
bool elf_has_crc(const struct elf_file *file, uint32_t wanted);

/* Of all its DWARF, once that is unpacked. */
uint64_t elf_dwarf_bytes(const struct elf_file *file);
/* Call it before libdw reads the file, which unpacks zlib's sections itself, but not zstd's. */
bool elf_unpack_sections(struct elf_file *file);
