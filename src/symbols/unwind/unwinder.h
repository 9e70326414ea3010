/*
 * An unwinder finds a frame's caller in one kind of code, and may name frames that no symbol can.
 * A new one is a file beside this, and a row in unwinders.c.
 */
#pragma once

#include "elf_file.h"
#include "host_kernel.h"
#include "idmap.h"
#include "state.h"

struct stack_copy {
	uint32_t pid;
	uint64_t time_ns;
	uint64_t registers[UNWIND_REGISTERS];
	uint64_t address; /* of the first byte */
	struct bytes bytes;
};

/* Reads a word. False if it lies outside the copy. */
bool stack_copy_load(const struct stack_copy *copy, uint64_t address, uint64_t *ret);

/* The user's half of a stack, innermost first. Start with the first two members. */
struct unwound {
	/* It gets each location's record, once for all the stacks that are unwound into this. */
	void (*emit)(void *context, const struct state_record *record);
	void *context;
	struct idmap emitted;
	uint8_t address_count, located_count;
	uint64_t addresses[STACK_MAX_FRAMES];
	struct located_frame located[UINT8_MAX];
};

/* The frame that unwinding has reached. */
struct unwind_frame {
	const struct stack_copy *copy;
	uint64_t registers[UNWIND_REGISTERS];
	bool ip_is_exact;	/* as opposed to a return address */
	struct place place;	/* of the frame's instruction */
	struct unwound *result; /* NULL if nobody wants the frames */
};

/*
 * With `has_address`, this names the frame itself, as for a JIT's code. Without, it adds a frame
 * inside that one, as for the function that an interpreter is running; add the innermost first.
 */
void unwind_add_location(struct unwind_frame *frame, const struct location *location,
			 bool has_address);

enum code_kind { CODE_IN_FILE, CODE_WITHOUT_FILE };

enum unwind_result {
	UNWIND_DECLINED, /* the registers are as they were, and the next row is tried */
	UNWIND_STEPPED,	 /* the registers and ip_is_exact are now the caller's */
	UNWIND_ENDED,	 /* there is no caller, or it would take a guess */
};

struct unwinder {
	enum code_kind kind;
	/*
	 * Runs once for each file, or once with NULL for all code without one. Returns the `data`
	 * for the others, or NULL to decline the whole file. A copy of `file` holds until close().
	 */
	void *(*open)(const struct elf_file *file);
	enum unwind_result (*step)(void *data, struct unwind_frame *frame);
	void (*close)(void *data);
};

/* In the order in which they are tried. Those that are not used are NULL. */
#define UNWINDERS_MAX 8
extern const struct unwinder *const unwinders[UNWINDERS_MAX];
