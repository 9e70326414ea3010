/*
 * An architecture is a folder beside this file, with three things in it:
 *
 *   a `struct arch`  describes its ELF files and snapshots. Every build has every row, so that one
 *                    machine can work on another's files.
 *   host_kernel.h    describes the running kernel, for the recorder and its BPF programs.
 *   host_cpu.h       has the instructions that liblookback needs.
 *
 * The build puts only the two headers of the machine that it compiles for on the include path.
 */
#pragma once

#include "calling.h"
#include "instruction.h"
#include "sdt_operand.h"

struct arch {
	const char *name;    /* for messages */
	const char *machine; /* as uname() and a snapshot's summary give it */
	uint16_t elf_machine;
	const char *library_folders; /* separated by colons */

	/* Registers go by DWARF's numbers, and have ftrace's names. */
	const char *const *register_names;
	unsigned register_count, frame_register, stack_register;
	const uint8_t *argument_registers; /* for integers, in order */
	unsigned argument_register_count;
	/* At a function's first instruction, the stack pointer lies this far below the caller's. */
	unsigned call_pushes_bytes;

	/*
	 * These advance a call past its result, and then past each argument in turn. They return
	 * false if the shape leaves the place in doubt, and then no later place is known either.
	 */
	bool (*pass_result)(struct call_progress *call, struct value_shape shape);
	bool (*pass_argument)(struct call_progress *call, struct value_shape shape,
			      struct argument_place *ret);

	/* False for bytes that are no instruction, or none that a compiler puts in a program. */
	bool (*decode)(const uint8_t *code, size_t size, uint64_t address, struct instruction *ret);
	/* Finds the first bytes that look like a direct call of `target`; they may be data. Else
	 * NULL. */
	const uint8_t *(*find_call)(const uint8_t *code, size_t size, uint64_t address,
				    uint64_t target);
	/* Whether these bytes may end with a call, as those before a return address do. */
	bool (*ends_with_call)(const uint8_t code[CALL_MAX_BYTES]);
	/* Translates an SDT marker's operand. False if ftrace cannot fetch it. */
	bool (*translate_operand)(const char *operand, const struct sdt_symbols *symbols,
				  struct sdt_fetch *ret);

	/* The addresses between which the kernel's own code lies, without its modules. */
	uint64_t kernel_start, kernel_bytes;
	/* Kernel functions, in lists that end in NULL. Every system call passes through the first.
	 */
	const char *const *system_call_functions;
	const char *const *unique_functions; /* often in stacks, and alone of their name */
	const char *interrupt_entry_prefix;
};

/* Steps through the rows: pass 0, 1, 2... until it returns NULL. */
const struct arch *arch_at(size_t index);
/* These return NULL for an architecture that has no row. The second accepts NULL. */
const struct arch *arch_of_elf_machine(unsigned elf_machine);
const struct arch *arch_named(const char *machine);

/* Whether a kernel function is one of these on any architecture; no two share such names. */
bool is_system_call_entry(const char *function);
bool is_interrupt_entry(const char *function);
