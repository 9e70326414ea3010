/* Writing pages from user space, copying them from under any writer, and walking their records. */
#pragma once

#include "cursor.h"
#include "page_protocol.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What every page of a ring has in common. */
struct ring_identity {
	uint8_t boot_id[16];
	uint64_t ring_id;
	enum stream stream;
	uint32_t writer;
};

/* Labels the unused pages of a ring, so that a writer need only fill in what changes. */
void pages_label(struct page *pages, size_t count, const struct ring_identity *identity);

/*
 * A page that is copied to a disk gets a checksum, where a program's page has its thread's name.
 * The check is true of a page without one, and removes it.
 */
void page_seal(struct page *page);
bool page_is_sealed(const struct page *page);
bool page_check_seal(struct page *page);

static inline bool page_version_is_known(const struct page_header *header)
{
	return header->version && header->version <= FORMAT_VERSION;
}

/* Whether a header is one that this version can read. */
bool page_is_valid(const struct page *page);

/* "sched"; NULL for a stream that this version does not know. */
const char *stream_name(unsigned stream);

struct record {
	uint64_t time;
	unsigned tag;
	uint64_t value;	    /* of a short record */
	unsigned type;	    /* of a sized record */
	struct cursor body; /* of a sized record */
};

struct record_walk {
	struct cursor cursor;
	uint64_t time;
	uint32_t running_tid;
	uint32_t value_offset; /* of the short record that the last one was, or repeated */
};

/* The page must be valid. */
static inline struct record_walk page_records(const struct page *page)
{
	return (struct record_walk){cursor_over(page->data, page->header.committed_bytes),
				    page->header.base_time};
}

/* `head` is the word that was just read. False if it leads to no event. */
static inline bool record_repeat(struct record_walk *walk, uint32_t head, struct record *record)
{
	struct short_record earlier;
	uint32_t place = head >> RECORD_TAG_BITS & ((1U << REPEAT_PLACE_BITS) - 1);
	walk->value_offset = place * sizeof(head);
	if (walk->value_offset + sizeof(earlier) + sizeof(head) > walk->cursor.offset)
		return false;
	memcpy(&earlier, walk->cursor.data + walk->value_offset, sizeof(earlier));
	record->tag = earlier.head & RECORD_TAG_MASK;
	record->time = walk->time += head >> (RECORD_TAG_BITS + REPEAT_PLACE_BITS);
	record->value = earlier.value >> TID_BITS << TID_BITS | walk->running_tid;
	walk->running_tid = tid_running_after(record->tag, record->value);
	return record->tag > TAG_TIME && record->tag != TAG_REPEAT && record->tag != TAG_SIZED;
}

/*
 * Returns 1 with a record, 0 at the end, or -1 at bytes that are no record. A repeat comes as the
 * short record that it stands for.
 */
static inline int record_next(struct record_walk *walk, struct record *record)
{
	while (cursor_left(&walk->cursor)) {
		uint32_t head;
		if (!cursor_copy(&walk->cursor, &head, sizeof(head)))
			return -1;
		record->tag = head & RECORD_TAG_MASK;
		if (record->tag == TAG_REPEAT)
			return record_repeat(walk, head, record) ? 1 : -1;
		record->time = walk->time += head >> RECORD_TAG_BITS;
		if (record->tag == TAG_SIZED) {
			uint16_t shape[2];
			if (!cursor_copy(&walk->cursor, shape, sizeof(shape)) ||
			    shape[1] < sizeof(struct sized_record) || shape[1] % 4)
				return -1;
			size_t size = shape[1] - sizeof(struct sized_record);
			record->type = shape[0];
			record->body = cursor_over(cursor_take(&walk->cursor, size), size);
			return record->body.data ? 1 : -1;
		}
		walk->value_offset = (uint32_t)(walk->cursor.offset - sizeof(head));
		if (!record->tag || !cursor_copy(&walk->cursor, &record->value, 8))
			return -1;
		if (record->tag != TAG_TIME) {
			walk->running_tid = tid_running_after(record->tag, record->value);
			return 1;
		}
		walk->time = record->value;
	}
	return 0;
}

/* Appends a record in full, `delta_ns` after the one before it. False when it does not fit. */
bool page_append_record(struct page *page, const struct record *record, uint64_t delta_ns);

struct page_span {
	uint64_t first_time, last_time;
	uint32_t events;
};

struct page_span page_span(const struct page *page);

/* How many events its writer had committed by the end of the page. */
static inline uint64_t page_events_after(const struct page *page)
{
	return page->header.events_before + page_span(page).events;
}

/* In a copy: drops the records that are among its writer's first `events`. */
void page_drop_before(struct page *page, uint64_t events);

/* Of two neighbours that do not fit, drops the one without which the rest do. Returns how many it
 * dropped. */
size_t pages_keep_consistent(struct page *pages, size_t *count,
			     bool (*fits)(const struct page *earlier, const struct page *later));
