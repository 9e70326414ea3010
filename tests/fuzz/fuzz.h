/* What the fuzz targets share. Each runs in a scratch folder, which is emptied after every input.
 */
#pragma once

#include "cleanup.h"
#include "command.h"
#include "cursor.h"
#include "page.h"
#include "vec.h"

struct target {
	const char *name;
	void (*run)(struct cursor input);
};

extern const struct target fuzz_snapshot, fuzz_ring, fuzz_ftrace, fuzz_dump, fuzz_cache,
	fuzz_archive, fuzz_operands, fuzz_functions, fuzz_options, fuzz_control, fuzz_runtime,
	fuzz_jit, fuzz_journal, fuzz_goroutine, fuzz_container;

/* A claim that is false is a finding. */
#define CLAIM(condition) ((condition) ? (void)0 : claim_failed(__FILE__, __LINE__, #condition))
_Noreturn void claim_failed(const char *file, int line, const char *condition);

/* input.c: an input is pieces between marks, so that inserting bytes spoils no length. */
#define PIECE_MARK "\n~~\n"
/* False after the last. */
bool piece_next(struct cursor *input, struct cursor *ret);
/* Copies the next piece, cut or padded with zeros to `size`. */
void piece_copy(struct cursor *input, void *to, size_t size);
/* The next piece as a string, which the caller frees; empty after the last. */
char *piece_text(struct cursor *input);
/* False unless it begins as a page does. A `committed_bytes` of all ones means the piece's own. */
bool piece_as_page(struct cursor piece, struct page *ret);

/* scratch.c: between the two, the code under test can open nothing outside the folder. */
void scratch_enter(void);
void scratch_leave(void);
void scratch_write(const char *path, const void *data, size_t size);

/* commands.c */
#define WORDS_MAX 16
struct invocation {
	const struct command *command;
	const char *words[WORDS_MAX];
	bool prints_paths; /* which go to a pipe as they are */
};

/* Claims that what it prints is harmless, and with --json that it is JSON. Returns its status. */
int invoke(const struct invocation *invocation);
/* Returns also if `run` calls exit(). */
void survive_exit(void (*run)(void *context), void *context);
