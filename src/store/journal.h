/*
 * Adds to the journal of verdicts in a snapshots' folder, and keeps it within its size. Beside it
 * lies a list of the causes that the stored snapshots show.
 */
#pragma once

#include "idmap.h"
#include "journal_file.h"
#include "rotation.h"
#include "stall_row.h"

#define JOURNAL_MAX_BYTES (16 * MIB)

/* Begin with JOURNAL_CLOSED. */
struct journal {
	int store_fd, dir_fd, lock_fd;
	const char *store;
	mode_t mode;		      /* of new files */
	uint64_t number;	      /* of the file that is added to */
	struct journal_contents last; /* of that file */
	struct idmap stage_by_id;     /* of the latest rows */
	struct bytes stored;	      /* a brief row for each cause of each stored snapshot */
};

#define JOURNAL_CLOSED ((struct journal){.store_fd = -1, .dir_fd = -1, .lock_fd = -1})

/* Makes it if need be, and waits for other writers. After a failure it counts as empty. */
int journal_open(struct journal *journal, const char *store, struct error *err);
void journal_close(struct journal *journal);

/* Whether it lacks this stall, or has it only at an earlier stage. */
bool journal_lacks(const struct journal *journal, const struct stall_row *row);
/* Whether no stored snapshot has a stall with this cause that is even half as long. */
bool journal_lacks_example(const struct journal *journal, const struct stall_row *row);

/* Returns when the rows are durable. Their paths are names within the snapshots' folder. */
int journal_append(struct journal *journal, const struct bytes *rows, struct error *err);
/* Notes that the snapshots which these rows name show their causes. */
int journal_note_examples(struct journal *journal, const struct bytes *rows, struct error *err);

/* Fills in what is known of the files' causes. A failure leaves them without any. */
void journal_describe_files(int store_fd, struct stored_file *files, size_t count);
