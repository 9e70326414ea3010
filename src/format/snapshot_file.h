/* Finds and unpacks the chunks of a snapshot file, and keeps track of what is damaged. */
#pragma once

#include "cleanup.h"
#include "fail.h"
#include "snapshot_layout.h"
#include "vec.h"

struct damage {
	size_t places;
	uint64_t events;    /* known to be in chunks that could not be read */
	struct error first; /* names the file and the cause */
};

struct snapshot_file;

/* Fails for a file that is no snapshot, or of a newer version. Damage further in is only noted. */
int snapshot_file_open(const char *path, struct snapshot_file **ret, struct error *err);
void snapshot_file_free(struct snapshot_file *file);
DEFINE_AUTO(struct snapshot_file *, snapshot_file_free)

/* Steps through the chunks in file order: pass 0, 1, 2... until it returns NULL. */
const struct chunk_header *snapshot_file_chunk(const struct snapshot_file *file, size_t index);
/* Replaces `raw` with a chunk's contents. Returns 1, or 0 for a damaged chunk, which it notes. */
int snapshot_file_unpack(struct snapshot_file *file, const struct chunk_header *chunk,
			 struct bytes *raw, struct error *err);
/* Replaces `pairs` with the last intact summary. Returns 1, or 0 if there is none. */
int snapshot_file_summary(struct snapshot_file *file, struct bytes *pairs, struct error *err);

/* Notes that a chunk's contents made no sense. `what` is like "a page is malformed". */
void snapshot_file_note(struct snapshot_file *file, uint64_t offset, const char *what);
/* Says that its writer has not finished it, so that its abrupt end is no damage. */
void snapshot_file_expect_cut(struct snapshot_file *file);
const struct damage *snapshot_file_damage(const struct snapshot_file *file);
/* That of the format; ours if the header is damaged. */
uint32_t snapshot_file_version(const struct snapshot_file *file);
uint64_t snapshot_file_bytes(const struct snapshot_file *file);

/* Whether the file begins as a snapshot of any version does. */
bool has_snapshot_magic(int fd);
