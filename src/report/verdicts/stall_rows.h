/* Makes flat rows of explanations, and writes them as JSON. */
#pragma once

#include "explain.h"
#include "json.h"
#include "stall_row.h"

/* Appends its row to a list. `summary` is that of its snapshot, and `path` may be NULL. */
void stall_row_of(const struct explanation *explanation, const struct summary *summary,
		  const char *path, struct bytes *rows);
/* One line. It has no nulls and nothing nested, so that it loads into plain columns. */
void stall_row_json(struct output *out, const struct stall_row *row);

/* Its cause in a few words: "a row lock; sleep in pg_sleep". */
struct error stall_row_title(const struct stall_row *row);
