/* Writes what `diff` has found. `paths` has each side's. */
#pragma once

#include "comparison.h"
#include "sentences.h"

/* One sentence, which gives BAD against GOOD. */
struct sentences difference_text(const struct comparison *comparison, const struct figure *figure);
/* `most` is how many rows each table has. */
void show_diff_text(const struct comparison *comparison, size_t most);
void show_diff_json(const struct comparison *comparison, const char *const *paths, size_t most);
