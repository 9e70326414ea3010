/* The files whose code is unwound, and what has been learned of them, for all processes. */
#pragma once

#include "mapped_files.h"
#include "unwinder.h"

/* Start with the first two members. They stay NULL if all copies will have their process. */
struct unwinding {
	const struct state *state;
	const struct symbol_sources *sources;
	VEC(struct unwind_file *) files;
	struct idmap file_by_id;
};

struct unwind_file {
	uint64_t id, used_ns;
	struct elf_file elf;
	void *data[UNWINDERS_MAX]; /* NULL for each row that has not opened it */
	/* By offset. */
	VEC(struct unwind_rule) rules;
	struct idmap rule_by_offset, return_addresses;
};

struct place unwind_place(const struct unwind_frame *frame, uint64_t address);
/* Opens the file of a place, if it is new. NULL if the place has none, or memory ran out. */
struct unwind_file *unwind_file_of(const struct unwind_frame *frame, const struct place *place);
void unwind_file_add_rule(struct unwind_file *file, uint64_t offset, struct unwind_rule rule);

/* Reads the process's code. Returns how many of the bytes could be had. */
size_t unwind_read_code(const struct unwind_frame *frame, uint64_t address, void *to, size_t size);
/* Whether it is in code, right after a call. Code that cannot be read any more gets the doubt. */
bool unwind_is_return_address(const struct unwind_frame *frame, uint64_t address);

/* Forgets the files that no stack has needed since then. */
void unwinding_expire(struct unwinding *unwinding, uint64_t before_ns);
void unwinding_clear(struct unwinding *unwinding);

/* Whether a signal's handler may return to this place, which then follows no call. */
bool may_end_signal_handlers(const struct place *place);
