/* The bytes of one file of the journal, as docs/format.md describes them. */
#pragma once

#include "snapshot_file.h"

/* Within the snapshots' folder. It is hidden, so that a shell's `*` there gives only snapshots. */
#define JOURNAL_FOLDER ".journal"
#define JOURNAL_SUFFIX ".lbj"
#define JOURNAL_FILE_MAX_BYTES (16 * MIB)
#define JOURNAL_ROWS_MAX_BYTES (64 * MIB) /* of one file, unpacked */

bool is_journal_name(const char *name);

/* These append to a file's bytes: what it begins with, and a batch of rows. */
void journal_pack_header(struct bytes *file);
void journal_pack_rows(struct bytes *file, const struct bytes *rows);

struct journal_contents {
	struct bytes rows; /* of all the batches that are intact */
	uint64_t file_bytes;
	struct damage damage;
	bool is_cut; /* its last batch is being written, or was when the machine stopped */
};

/* Fails for a file that is none of a journal, or of a newer version. Damage is only noted. */
int journal_file_read(int dir_fd, const char *path, struct journal_contents *ret,
		      struct error *err);
void journal_contents_clear(struct journal_contents *contents);
