/*
 * One explained stall as flat values: what the journal keeps, and what summaries, hooks and some
 * exports are made of. docs/reference/journal.md lists them.
 */
#pragma once

#include "cgroup_names.h"
#include "cursor.h"
#include "units.h"
#include "vec.h"

#define ROW_LINKS_MAX 8

/* One thread of the chain. */
struct row_link {
	uint64_t duration_ns, pid, tid, line;
	const char *process, *thread_name, *function, *file, *waiting_for;
};

/* Text is borrowed. What is not known is 0 or NULL; in a row that has been read, "" for NULL. */
struct stall_row {
	uint64_t id, fingerprint, run_id;
	const char *hostname, *boot_id;
	uint64_t wall_ns, start_ns, duration_ns, open;
	const char *kind, *name, *service, *process, *thread_name;
	uint64_t pid, tid, port;
	const char *socket, *peer;
	uint64_t usual_ns, victims;
	const char *unit, *container_id, *container_name, *pod, *namespace;
	const char *lock; /* the first for which the chain waited */
	const char *cause, *cause_detail, *cause_process, *cause_thread_name;
	const char *cause_container; /* see container_text() */
	const char *cause_function, *cause_file;
	uint64_t cause_line, cause_ns;
	const char *common_function; /* the culprit's, or the caller that its fingerprint has */
	const char *verdict, *advice;
	const char *path; /* of a snapshot that holds it */
	size_t link_count;
	struct row_link links[ROW_LINKS_MAX];
};

/* Of a row that has been read. */
static inline struct place_names row_place(const struct stall_row *row)
{
	return (struct place_names){row->unit, row->container_id, row->container_name, row->pod,
				    row->namespace};
}

enum row_type { ROW_TEXT, ROW_NUMBER, ROW_HEX };

struct row_field {
	const char *key; /* it is stored, and so never changes */
	size_t key_bytes, offset;
	enum row_type type;
};

/* Those of a row and of a link. Each table ends with an empty one. */
extern const struct row_field row_fields[], link_fields[];

static inline uint64_t row_number(const void *row, const struct row_field *field)
{
	return *(const uint64_t *)((const char *)row + field->offset);
}

static inline const char *row_text(const void *row, const struct row_field *field)
{
	return *(const char *const *)((const char *)row + field->offset) ?: "";
}

/* A stall gets a new row whenever it has reached a later stage. */
enum row_stage { ROW_HAS_BEGUN, ROW_GOES_ON, ROW_HAS_ENDED };

/* One that is open for this long may never end. */
#define GOES_ON_FROM_NS NS_PER_S

static inline enum row_stage row_stage(const struct stall_row *row)
{
	return !row->open			     ? ROW_HAS_ENDED
	       : row->duration_ns >= GOES_ON_FROM_NS ? ROW_GOES_ON
						     : ROW_HAS_BEGUN;
}

/* 16 hexadecimal digits, as ids and fingerprints are shown. */
struct hex_text {
	char text[17];
};
struct hex_text hex_text(uint64_t number);

/* A list of rows is each one's pairs (see pairs.h) and then an empty string. */
void stall_row_append(struct bytes *rows, const struct stall_row *row);
/* False at the end. It passes over keys that it does not know, and a row that is not whole. */
bool stall_row_next(struct cursor *rows, struct stall_row *ret);

/* Loops with a variable that holds each row of a list. */
#define each_stall_row(row, rows)                                                  \
	for (struct cursor row##_cursor = cursor_over((rows)->data, (rows)->size), \
			   *row##_once = &row##_cursor;                            \
	     row##_once; row##_once = NULL)                                        \
		for (struct stall_row row; stall_row_next(&row##_cursor, &(row));)
