/*
 * Keeps the state channel in a fixed array of pages, whole at every instant. Records are appended
 * to one half. When that is full they are squashed into the other, and only then is it voided.
 */
#pragma once

#include "cleanup.h"
#include "fail.h"
#include "state_record.h"

struct state_log;

/* In the `chain` of a copy's first page, once all that the copy before it had is there. */
#define STATE_COPY_WHOLE 1

/* Borrows `pages`, whose count must be even and at least 4. Goes on with the log that they hold. */
int state_log_new(struct page *pages, size_t page_count, const struct ring_identity *identity,
		  struct state_log **ret, struct error *err);
void state_log_free(struct state_log *log);
DEFINE_AUTO(struct state_log *, state_log_free)

/* Holds a record back until the next commit. A file that is already defined is passed over. */
void state_log_add(struct state_log *log, const struct state_record *record);

/*
 * Writes what was added. The caller promises that nearly every record up to `settled_ns` has been
 * added, and that no event before `needed_from_ns` survives. On failure the records are lost, and
 * the caller must declare a gap.
 */
int state_log_commit(struct state_log *log, uint64_t needed_from_ns, uint64_t settled_ns,
		     struct error *err);

/* As of the last commit; 0 before the first. */
uint64_t state_log_settled_ns(const struct state_log *log);
/* Appends the committed records to a record string. */
void state_log_read(const struct state_log *log, struct bytes *records);
size_t state_log_used_bytes(const struct state_log *log);

/* How far another process has read the log's pages. All zeros is before the start. */
struct state_cursor {
	uint64_t first_sequence;
	size_t page, offset;
};

/*
 * Appends what has been committed since the cursor, and moves it on. Returns true if the log has
 * begun anew since, in which case all of it is appended.
 */
bool state_log_follow(const struct page *pages, size_t page_count, struct state_cursor *cursor,
		      struct bytes *records);

/* For a worker that follows the state with state_log_follow(). */
struct state_pages {
	const struct page *pages;
	size_t count;
	const uint64_t *settled_ns;
};
/* The pages have all that happened up to this time. */
static inline uint64_t state_pages_settled_ns(const struct state_pages *pages)
{
	/* Pairs with the store in the tracker's commit(). */
	return __atomic_load_n(pages->settled_ns, __ATOMIC_ACQUIRE);
}
