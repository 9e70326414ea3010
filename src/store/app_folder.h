/*
 * The folder of programs' rings. Anybody can put anything there, so only workers look inside, and
 * every limit is for each user: what one does costs no other.
 */
#pragma once

#include "app_ring.h"
#include "facts.h"
#include "units.h"

#define RING_FILE_MAX_BYTES \
	(sizeof(struct app_ring_file) + APP_EVENT_PAGES_MAX * (size_t)PAGE_BYTES)
/* The limits on each user's rings of programs that have ended. */
#define ENDED_RINGS_MAX 256
#define ENDED_RINGS_MAX_BYTES (80 * MIB)

/* Makes it, or takes over the one that a killed recorder left. Returns its descriptor. */
int app_folder_open(int runtime_fd, struct error *err);
/* Removes the rings; running programs make new ones later. A link's target is left alone. */
void app_folder_remove(int runtime_fd);

struct ring_file {
	uint64_t id;
	uint32_t uid;
	uint64_t bytes;
	bool running, exited;
	uint64_t changed_ns; /* wall time; for a program that has ended, when that was noticed */
};
typedef VEC(struct ring_file) ring_files;

/* 0 unless it is the name of a ring. */
uint64_t ring_file_id(const char *name);
struct short_text ring_file_name(uint64_t id);

/*
 * Lists by user, and then the most valuable first: running, crashed, exited; each newest first.
 * A flood of files is cut short, but the `known` ones are always there.
 */
void app_folder_list(int folder_fd, const struct greeting *known, size_t known_count,
		     ring_files *files);
/* Removes what is no ring, and ended rings over their user's budget. Returns how many of those. */
uint64_t app_folder_sweep(int folder_fd);

/* Opens a ring for reading. Fails unless the file is that user's, or root's. */
int app_folder_open_owned(int folder_fd, uint64_t id, uint32_t uid);
/* Zeroes the span histograms of every ring. */
void app_folder_reset_spans(int folder_fd);

/* Maps up to `file->bytes`. If the file shrinks meanwhile, the visitor is left, and it fails. */
typedef int (*ring_visitor)(void *context, const void *memory, size_t bytes, struct error *err);
int app_folder_visit(int folder_fd, const struct ring_file *file, ring_visitor visit, void *context,
		     struct error *err);
/* Visits the file with app_ring_read(). */
int app_folder_read(int folder_fd, const struct ring_file *file,
		    const struct ring_identity *identity, struct app_ring *ring, struct error *err);
