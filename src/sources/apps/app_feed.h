/* Takes from programs' rings the events that it has not taken yet. */
#pragma once

#include "program_rings.h"

/* How far one thread's pages have been taken. */
struct thread_mark {
	uint64_t page_start, events; /* events before its last page, and up to the end of it */
	uint32_t page_bytes;
};

struct thread_marks {
	VEC(struct thread_mark) all;
	struct idmap by_writer, ended_rings;
	struct idmap ungreeted_rings; /* to how often the state was updated since */
};

/* Set `folder_fd`, and zero the rest. */
struct app_feed {
	int folder_fd;
	VEC(struct greeting) greetings;
	size_t greetings_checked;
	/* Each round carries over what is still there, so the memory follows the living threads. */
	struct thread_marks before, now;
	struct page_filter filter;
	const struct program_rings *rings;
	uint64_t ring_id;
	uint64_t settled_ns;
	bool has_updated;
};

void app_feed_greet(struct app_feed *feed, const struct greeting *greeting);
/*
 * Fills `rings` with the new pages alone, still with programs' own ids for their threads.
 * `settled_ns` is the recorder's, from before the last greetings; UINT64_MAX in the last round.
 */
void app_feed_take(struct app_feed *feed, const struct ring_identity *identity, uint64_t settled_ns,
		   struct program_rings *rings);
