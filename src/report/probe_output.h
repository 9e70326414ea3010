/* Writes cached builds and their probes, for `lookback probe`. A `json` of NULL asks for text. */
#pragma once

#include "cache_build.h"
#include "console.h"
#include "probe_store.h"
#include "resolve.h"

/* One line with its id and path. */
void show_build(const struct build *build, bool is_json);
/* What `probe cache` has made of one binary. */
void show_caching(const struct caching *caching, bool is_json, bool is_brief, bool is_verbose);
/* Writes the probes to a file, as lines for ftrace. */
int write_probe_lines(const struct caching *caching, const char *path, struct error *err);
/* Goes on past a build that cannot be read, and fails at the end. */
int show_builds(const struct probe_store *store, struct json *json, struct error *err);
int show_probes(const struct probe_store *store, const struct build *build, struct json *json,
		struct error *err);
/* As lines for ftrace. `path` is the program's, or NULL for the kernel and its modules. */
int show_probe_lines(const struct resolved *resolved, const char *path, struct json *json,
		     struct error *err);
