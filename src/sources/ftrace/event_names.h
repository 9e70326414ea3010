/* The kernel's tracepoints by name, and how a pattern selects among names. */
#pragma once

#include "fail.h"
#include "vec.h"

/* All zeros is an empty one. */
struct event_names {
	struct bytes text;
	VEC(const char *) all; /* "kmem:kmalloc" */
};

/* Reads the first word of each line of a list in tracefs, such as available_events. */
int event_names_read(int root_fd, const char *path, struct event_names *names, struct error *err);
void event_names_clear(struct event_names *names);

/* A pattern without a colon is a system's or an event's name. Letter case does not matter. */
bool event_pattern_matches(const char *pattern, const char *name);

static inline bool has_wildcard(const char *pattern)
{
	return __builtin_strpbrk(pattern, "*?[");
}

/* Sets a message with the names that are nearest to the pattern. `noun` is like "event". */
int event_names_suggest(const struct event_names *names, const char *noun, const char *pattern,
			struct error *err);
