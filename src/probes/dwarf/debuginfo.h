/* Finds a build's DWARF, wherever it has been put, and only that build's. */
#pragma once

#include "binary.h"

#include <elfutils/libdwfl.h>

/* All zeros is none. */
struct debuginfo {
	char path[PATH_MAX];
	struct elf_file file, shared_file; /* `shared` has what dwz moved out of `dwarf` */
	Dwarf *dwarf, *shared;
	Dwfl *relocator; /* gives addresses to a module's sections, which have none */
	Dwfl_Module *module;
};

/* `hint` is a file or a folder, or NULL. Without one, finding none is no failure, and leaves
 * `dwarf` NULL and the cause in `err`. */
int debuginfo_open(const struct binary *binary, const char *hint, struct debuginfo *debug,
		   struct error *err);
void debuginfo_close(struct debuginfo *debug);
