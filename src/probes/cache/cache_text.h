/* The text of perf's file `probes`: entries, each a header and the lines for ftrace. */
#pragma once

#include "probe_names.h"
#include "vec.h"

#define CACHE_LINE_MAX_BYTES 4094

/* Borrowed, and not ended by a NUL. */
struct words {
	const char *text;
	size_t length;
};

struct cache_entry {
	struct words header, lines; /* each with its newlines */
	struct words group, event;  /* empty if it is malformed */
	bool is_marker;
	bool is_named; /* in its header; perf's own need not be */
};

/* Steps through a text that ends with a NUL, and passes over what comes before the first header. */
bool cache_entry_next(const char **text, struct cache_entry *ret);
/* Whether it has only what lookback and perf write, and so is safe for ftrace's files and for a
 * shell. */
bool cache_entry_is_sound(const struct cache_entry *entry);

struct cache_line {
	bool is_return;
	struct words path;	/* a file's, or a module's name; else empty */
	struct words place;	/* "_text+64", "read+0", or "0x1040(0x4010)" */
	struct words arguments; /* each after a space */
};

/* Steps through an entry's lines. Returns 1, 0 at the end, or -1 for one that is not sound. */
int cache_line_next(struct words *lines, struct cache_line *ret);

/* A path as a line can hold it. It differs from the real one if that has spaces or the like. */
struct line_path {
	char text[PATH_MAX];
};
struct line_path line_path_of(const char *path);

/*
 * Appends `old` with the entries of `new` in place of those of their names, except where that would
 * lose arguments. Lines for a program get the build's path. The result ends with a NUL that `size`
 * does not count.
 */
void cache_text_merge(const char *old, const char *new, const struct build *build,
		      struct bytes *merged);

/*
 * Tools like patchelf move a program's code within its file, and keep its build-id. So a program's
 * text has an entry without lines that says where the code lay.
 */
void cache_text_add_base(struct bytes *text, uint64_t code_base);
/* False if it does not say. */
bool cache_text_base(const char *text, uint64_t *ret);
