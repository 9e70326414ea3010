/* One file with the probes of several builds, and nothing else of them; see docs/format.md. */
#pragma once

#include "probe_store.h"

#define ARCHIVE_BUILDS_MAX 65536

/* Appends a build to an archive's text. Entries that are not sound are left out, and counted. */
void archive_add(struct bytes *archive, const struct build *build, const char *text,
		 uint64_t *left_out);
int archive_write(const struct bytes *archive, const char *path, uint64_t *ret_bytes,
		  struct error *err);

/* All zeros is an empty one. */
struct archive {
	struct bytes text;
	VEC(struct archived { const char *id, *path, *probes; }) builds;
};

/* Checks all of it first, so that a bad one changes nothing. */
int archive_read(const char *path, struct archive *archive, struct error *err);
void archive_clear(struct archive *archive);
