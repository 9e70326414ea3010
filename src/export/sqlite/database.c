#include "database.h"

#include "app_layout.h"
#include "formatted.h"
#include "output.h"
#include "stall_row.h"

#include <sqlite3.h>

static const struct {
	const char *name, *columns;
	const struct row_field *more_columns;
	const char *indexed;
} tables[TABLE_END] = {
	[TABLE_RECORDING] =
		{"recording",
		 "hostname TEXT, boot_id TEXT, kernel TEXT, reason TEXT, start_ns INTEGER, "
		 "end_ns INTEGER, end_wall_ns INTEGER, complete_ns INTEGER"},
	[TABLE_TASKS] =
		{"tasks",
		 "task INTEGER PRIMARY KEY, pid INTEGER, tid INTEGER, name TEXT, process TEXT, "
		 "inner_pid INTEGER, cgroup TEXT, unit TEXT, container_id TEXT, container_name TEXT, "
		 "pod TEXT, namespace TEXT"},
	[TABLE_THREAD_STATES] = {"thread_states",
				 "task INTEGER, start_ns INTEGER, duration_ns INTEGER, state TEXT, "
				 "cpu INTEGER, waker INTEGER"},
	[TABLE_WAKEUPS] =
		{"wakeups",
		 "time_ns INTEGER, cpu INTEGER, task INTEGER, waker INTEGER, context TEXT"},
	[TABLE_REQUESTS] =
		{"requests",
		 "task INTEGER, start_ns INTEGER, duration_ns INTEGER, process TEXT, "
		 "port INTEGER, socket TEXT, peer TEXT, queued_ns INTEGER, outcome TEXT, "
		 "held INTEGER"},
	[TABLE_SPANS] =
		{"spans",
		 "task INTEGER, start_ns INTEGER, duration_ns INTEGER, name TEXT, open INTEGER"},
	[TABLE_SAMPLES] = {"samples", "time_ns INTEGER, cpu INTEGER, task INTEGER, stack INTEGER"},
	[TABLE_FRAMES] = {"frames",
			  "stack INTEGER, depth INTEGER, function TEXT, file TEXT, line INTEGER, "
			  "inlined INTEGER, kernel INTEGER, language TEXT, module TEXT",
			  .indexed = "stack, depth"},
	[TABLE_STALLS] = {"stalls", "", row_fields},
	[TABLE_CHAINS] = {"chains", "stall TEXT, step INTEGER", link_fields},
};

static bool check(struct database *database, int code)
{
	bool is_sound = code == SQLITE_OK || code == SQLITE_DONE;
	if (!is_sound && !*database->failure.message)
		error_set(&database->failure, "%s", sqlite3_errmsg(database->handle));
	return !*database->failure.message;
}

static void execute(struct database *database, const char *statement)
{
	if (!*database->failure.message)
		check(database, sqlite3_exec(database->handle, statement, NULL, NULL, NULL));
}

static void create_table(struct database *database, enum table table)
{
	struct formatted columns = formatted("%s", tables[table].columns), marks = {"?"};
	for (const struct row_field *field = tables[table].more_columns; field && field->key;
	     field++)
		columns = formatted("%s%s%s %s", columns.text, *columns.text ? ", " : "",
				    field->key, field->type == ROW_NUMBER ? "INTEGER" : "TEXT");
	for (const char *at = columns.text; (at = strchr(at, ',')); at++)
		marks = formatted("%s, ?", marks.text);
	execute(database, formatted("CREATE TABLE %s (%s)", tables[table].name, columns.text).text);
	struct formatted insert =
		formatted("INSERT INTO %s VALUES (%s)", tables[table].name, marks.text);
	if (!*database->failure.message)
		check(database, sqlite3_prepare_v2(database->handle, insert.text, -1,
						   &database->inserts[table], NULL));
}

void database_open(struct database *database, const char *path)
{
	/* A name that begins with "file:" would be taken for a URI. */
	check(database, sqlite3_open_v2(formatted("%s%s", *path == '/' ? "" : "./", path).text,
					&database->handle,
					SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL));
	/* The file gets its name only once it is whole. */
	execute(database, "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN");
	for (enum table table = 0; table < TABLE_END; table++)
		create_table(database, table);
}

int database_finish(struct database *database, struct error *err)
{
	for (enum table table = 0; table < TABLE_END; table++)
		if (tables[table].indexed)
			execute(database,
				formatted("CREATE INDEX %s_index ON %s (%s)", tables[table].name,
					  tables[table].name, tables[table].indexed)
					.text);
	execute(database, "COMMIT");
	return *database->failure.message
		       ? fail(err, -EIO, "cannot write the database: %s", database->failure.message)
		       : 0;
}

void database_close(struct database *database)
{
	for (enum table table = 0; table < TABLE_END; table++)
		sqlite3_finalize(database->inserts[table]);
	sqlite3_close(database->handle);
	*database = (struct database){0};
}

void row_begin(struct database *database, enum table table)
{
	database->row = *database->failure.message ? NULL : database->inserts[table];
	database->column = 0;
}

void row_add_number(struct database *database, uint64_t number)
{
	if (database->row)
		sqlite3_bind_int64(database->row, ++database->column, (sqlite3_int64)number);
}

void row_add_text(struct database *database, const char *text)
{
	char room[4 * PATH_MAX];
	if (database->row)
		check(database,
		      sqlite3_bind_text(database->row, ++database->column,
					text && *text ? text_as_utf8(text, room, sizeof(room))
						      : NULL,
					-1, SQLITE_TRANSIENT));
}

void row_add_id(struct database *database, uint32_t id)
{
	if (id == ID_UNKNOWN)
		row_add_text(database, NULL);
	else
		row_add_number(database, id);
}

void row_add_nonzero(struct database *database, uint64_t number)
{
	if (number)
		row_add_number(database, number);
	else
		row_add_text(database, NULL);
}

void row_end(struct database *database)
{
	if (!database->row)
		return;
	check(database, sqlite3_step(database->row));
	sqlite3_reset(database->row);
}
