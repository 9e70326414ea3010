/* A new SQLite database with lookback's tables, to which rows are added. */
#pragma once

#include "fail.h"

#include <stdbool.h>
#include <stdint.h>

/* docs/reference/sql.md describes them. */
enum table {
	TABLE_RECORDING,
	TABLE_TASKS,
	TABLE_THREAD_STATES,
	TABLE_WAKEUPS,
	TABLE_REQUESTS,
	TABLE_SPANS,
	TABLE_SAMPLES,
	TABLE_FRAMES,
	TABLE_STALLS,
	TABLE_CHAINS,
	TABLE_END
};

/* All zeros is a closed one. After a failure, the calls that add to it do nothing. */
struct database {
	struct sqlite3 *handle;
	struct sqlite3_stmt *inserts[TABLE_END], *row;
	int column;
	struct error failure; /* empty until there is one */
};

void database_open(struct database *database, const char *path);
/* Makes the indexes, and writes everything out. */
int database_finish(struct database *database, struct error *err);
void database_close(struct database *database);

/* A row's values follow in the order of its table's columns. Text is copied. */
void row_begin(struct database *database, enum table table);
void row_add_number(struct database *database, uint64_t number);
/* These three add NULL for what is not known: ID_UNKNOWN; 0; NULL or empty text. */
void row_add_id(struct database *database, uint32_t id);
void row_add_nonzero(struct database *database, uint64_t number);
void row_add_text(struct database *database, const char *text);
void row_end(struct database *database);
