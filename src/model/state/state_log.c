#include "state_log.h"

#include "state_squash.h"

#include <malloc.h>

struct state_log {
	struct page *active, *spare;
	size_t half_pages, used_pages;
	uint64_t sequence;
	struct bytes pending;
	struct idmap defined_files;
};

int state_log_new(struct page *pages, size_t page_count, const struct ring_identity *identity,
		  struct state_log **ret, struct error *err)
{
	struct state_log *log = calloc(1, sizeof(*log));
	if (!log)
		return fail_memory(err);
	log->half_pages = page_count / 2;
	struct page *second = pages + log->half_pages;
	bool in_second = second->header.sequence && second->header.chain == STATE_COPY_WHOLE &&
			 (second->header.sequence > pages->header.sequence ||
			  pages->header.chain != STATE_COPY_WHOLE);
	log->active = in_second ? second : pages;
	log->spare = in_second ? pages : second;
	while (log->used_pages < log->half_pages && log->active->header.sequence &&
	       log->active[log->used_pages].header.sequence ==
		       log->active->header.sequence + log->used_pages)
		log->sequence = log->active[log->used_pages++].header.sequence;
	pages_label(log->active + log->used_pages, log->half_pages - log->used_pages, identity);
	pages_label(log->spare, log->half_pages, identity);
	*ret = log;
	return 0;
}

void state_log_free(struct state_log *log)
{
	if (!log)
		return;
	bytes_clear(&log->pending);
	idmap_clear(&log->defined_files);
	free(log);
}

void state_log_add(struct state_log *log, const struct state_record *record)
{
	if (record->type != STATE_FILE || idmap_mark(&log->defined_files, record->file.id))
		state_record_append(&log->pending, record);
}

/* Appends whole records while there is room, and returns how many bytes that was. */
static size_t append(struct state_log *log, const struct bytes *records)
{
	struct record_walk walk = {.cursor = cursor_over(records->data, records->size)};
	size_t done = 0;
	for (struct record record; record_next(&walk, &record) > 0; done = walk.cursor.offset) {
		size_t size = walk.cursor.offset - done;
		while (!log->used_pages || !page_append(&log->active[log->used_pages - 1],
							records->data + done, size)) {
			if (log->used_pages == log->half_pages)
				return done;
			log->active[log->used_pages].header.chain = 0;
			/* For state, events_before counts pages: 0 marks where a whole copy begins.
			 */
			page_begin(&log->active[log->used_pages], ++log->sequence, 0,
				   log->used_pages);
			log->used_pages++;
		}
	}
	return done;
}

static void mark(struct state_log *log, uint64_t settled_ns)
{
	log->active->header.base_time = settled_ns;
	/* Set last, so that a dump that has this mark has all the records too. */
	__atomic_store_n(&log->active->header.chain, STATE_COPY_WHOLE, __ATOMIC_RELEASE);
}

uint64_t state_log_settled_ns(const struct state_log *log)
{
	return log->used_pages ? log->active->header.base_time : 0;
}

static int squashed(const struct state_log *log, size_t pending_from,
		    const struct squash_request *request, uint64_t settled_ns, struct bytes *ret,
		    struct error *err)
{
	struct bytes records = {0};
	state_log_read(log, &records);
	bytes_append(&records, log->pending.data + pending_from, log->pending.size - pending_from);
	AUTO(state_free) struct state *state = NULL;
	int r = state_load(&records, settled_ns, &state, err);
	return r < 0 ? r : state_squash(state, request, ret, err);
}

static int squash(struct state_log *log, size_t pending_from, uint64_t needed_from_ns,
		  uint64_t settled_ns, struct error *err)
{
	/* A quarter is left free, so that squashes stay far apart. */
	struct squash_request request = {.needed_from_ns = needed_from_ns,
					 .max_pages = log->half_pages * 3 / 4};
	AUTO_VALUE(bytes_clear) struct bytes records = {0};
	int r = squashed(log, pending_from, &request, settled_ns, &records, err);
	if (r == -ENOSPC)
		r = squashed(log, pending_from, &request, UINT64_MAX, &records, err);
	if (r < 0)
		return r;
	struct page *old = log->active;
	size_t old_pages = log->used_pages;
	log->active = log->spare;
	log->spare = old;
	log->used_pages = 0;
	append(log, &records);
	mark(log, settled_ns);
	for (size_t i = 0; i < old_pages; i++)
		page_void(&old[i]);
	return 0;
}

int state_log_commit(struct state_log *log, uint64_t needed_from_ns, uint64_t settled_ns,
		     struct error *err)
{
	int r = log->pending.failed ? fail_memory(err) : 0;
	size_t done = r < 0 ? 0 : append(log, &log->pending);
	bool full = r == 0 && done < log->pending.size;
	if (full)
		r = squash(log, done, needed_from_ns, settled_ns, err);
	if (r == 0)
		mark(log, settled_ns);
	bytes_clear(&log->pending);
	if (full || r < 0) {
		idmap_clear(&log->defined_files);
		malloc_trim(0);
	}
	return r;
}

void state_log_read(const struct state_log *log, struct bytes *records)
{
	for (size_t i = 0; i < log->used_pages; i++)
		bytes_append(records, log->active[i].data, log->active[i].header.committed_bytes);
}

size_t state_log_used_bytes(const struct state_log *log)
{
	return log->used_pages * PAGE_BYTES;
}

static uint64_t sequence_of(const struct page *page)
{
	/* Pairs with the release in page_begin(). */
	return __atomic_load_n(&page->header.sequence, __ATOMIC_ACQUIRE);
}

/* False if the half was voided meanwhile. */
static bool follow_half(const struct page *half, size_t count, struct state_cursor *cursor,
			struct bytes *records)
{
	struct page copy;
	for (;;) {
		uint64_t sequence = cursor->first_sequence + cursor->page;
		/* Asked first, since a page may grow until the next one begins. */
		bool is_full = cursor->page + 1 < count &&
			       sequence_of(&half[cursor->page + 1]) == sequence + 1;
		if (!page_copy(&half[cursor->page], sequence, &copy))
			return false;
		bytes_append(records, copy.data + cursor->offset,
			     copy.header.committed_bytes - cursor->offset);
		cursor->offset = copy.header.committed_bytes;
		if (!is_full)
			return sequence_of(half) == cursor->first_sequence;
		cursor->page++;
		cursor->offset = 0;
	}
}

bool state_log_follow(const struct page *pages, size_t page_count, struct state_cursor *cursor,
		      struct bytes *records)
{
	const struct page *halves[2] = {pages, pages + page_count / 2};
	for (size_t before = records->size;; records->size = before) {
		/* While both are in use, the older is the whole one. */
		uint64_t first[2] = {sequence_of(halves[0]), sequence_of(halves[1])};
		unsigned half = first[1] - 1 < first[0] - 1;
		if (!first[half])
			return false;
		bool is_new = first[half] != cursor->first_sequence;
		struct state_cursor moved = is_new ? (struct state_cursor){first[half]} : *cursor;
		if (follow_half(halves[half], page_count / 2, &moved, records)) {
			*cursor = moved;
			return is_new;
		}
	}
}
