/* The file of a build, as a user names it. */
#pragma once

#include "build.h"
#include "fail.h"
#include "kernel_symbols.h"

/* The word that names the running kernel. */
#define RUNNING_KERNEL "kernel"

/* All zeros is a closed one. */
struct binary {
	struct build build;
	enum build_kind kind;
	struct elf_file file; /* none for the running kernel */
	char file_path[PATH_MAX];
	char module[MODULE_NAME_BYTES];
};

/* A path, a program in PATH, a library in the usual folders, or RUNNING_KERNEL. -ENOENT if there is
 * none. */
int binary_open(const char *name, struct binary *binary, struct error *err);
void binary_close(struct binary *binary);

/* Maps a file, and unpacks it if it is a compressed module or kernel image. -EFBIG if that is too
 * large. */
int elf_file_open_packed(const char *path, struct elf_file *ret);
/* What is added to an offset in its code to get the address. */
uint64_t binary_code_base(const struct binary *binary);
