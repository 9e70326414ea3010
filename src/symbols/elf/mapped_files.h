/* Finds the very file that a process had mapped, wherever it is by now. */
#pragma once

#include "elf_file.h"
#include "idmap.h"
#include "kernel_symbols.h"
#include "state.h"

/* A descriptor that the recorder holds for a file that may be out of its reach later. */
struct held_file {
	uint64_t file_id;
	int fd;
};

#define HELD_FILES_MAX 512

struct symbol_sources {
	const void *kernel_table;	 /* a cached one, or NULL */
	const struct page *kernel_pages; /* the same for kernel_symbols_unpaginate(), or NULL */
	size_t kernel_page_count;
	const module_list *modules;
	const struct held_file *held;
	size_t held_count;
	uint32_t keeping_pid; /* a process whose descriptors may lead to deleted files, or 0 */
	const struct elf_file *only_file; /* if set, it stands for whatever was mapped */
	bool is_of_other_boot;		  /* so nothing of the running kernel applies */
};

/* A place in a file, and the process that had it mapped, which may still lead to the file. */
struct mapped_address {
	struct place place;
	uint32_t pid;
	uint64_t time_ns;
};

/* The addresses are all in one file. -ENOENT if it is gone, and -ESTALE if it has been replaced. */
int mapped_file_open(const struct state *state, const struct symbol_sources *sources,
		     const struct mapped_address *addresses, size_t count, struct elf_file *ret);
