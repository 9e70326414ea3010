/*
 * Writes to a CPU's ring from programs that interrupt or preempt each other. BPF cannot turn
 * preemption off on every kernel, and nobody may wait for a writer that is off the CPU.
 *
 * So a writer adds a record only to a page that no other writer is in, and commits it with one
 * compare-and-swap on the ring's position. Whoever finds another writer in the open page moves the
 * position to the next page. The first writer's commit then fails, and it starts again. Its late
 * stores land beyond the committed records of a page that nobody else writes to, however often the
 * ring wraps meanwhile. The sequence numbers of such pages are left out; ring_copy() allows for it.
 */
#pragma once

#include "ring.bpf.h"

/* One is used up by each page that is full or has a writer in it, and by each displacement. */
#define RING_ATTEMPTS_MAX 64

/* The end of each page's data. Readers never see it, since they stop at the committed bytes. */
struct page_tail {
	__u64 last_ns; /* of the page's last record */
	__u64 writers; /* who are in the page now */
};

#define SHARED_PAGE_BYTES (PAGE_DATA_BYTES - sizeof(struct page_tail))

/*
 * A position holds the number of pages before the open one, the bytes used in that, and whether the
 * number of events is odd. The control's own count lags by one at most, so that bit completes it.
 */
#define POSITION_PAGE_SHIFT 12
#define POSITION_BYTES_MASK 0xffcU
#define POSITION_EVENTS_ODD 1U

/* What the ring was like when a writer entered its open page. */
struct ring_attempt {
	struct ring_writer writer;
	__u64 position, events, now_ns;
};

static __always_inline struct page_tail *page_tail(struct page *page)
{
	return (struct page_tail *)(page->data + SHARED_PAGE_BYTES);
}

static __always_inline __u64 position_sequence(__u64 position)
{
	return (position >> POSITION_PAGE_SHIFT) + 1;
}

/* A macro, since it serves two widths. If the swap fails, another writer has done the same. */
#define RAISE(place, value)                                                         \
	do {                                                                        \
		__typeof__(place) before = LOAD(place);                             \
		if (before < (value))                                               \
			(void)__sync_val_compare_and_swap(&(place), before, value); \
	} while (0)

/*
 * Shows the last committed record to readers. Its writer may be preempted first, so whoever turns
 * the page does this too. The order pairs with page_copy() and bpf_rings_view().
 */
static __always_inline void ring_publish(const struct ring_attempt *attempt)
{
	const struct ring_writer *writer = &attempt->writer;
	__u32 used = attempt->position & POSITION_BYTES_MASK;
	if (!used)
		return;
	RAISE(writer->page->header.committed_bytes, used);
	RAISE(writer->control->sequence, position_sequence(attempt->position));
	RAISE(writer->control->events, attempt->events);
}

static __always_inline void ring_leave_page(const struct ring_attempt *attempt)
{
	__sync_fetch_and_add(&page_tail(attempt->writer.page)->writers, -1);
}

/* Returns whether the writer is alone in the open page, with that much room. Else it has left. */
static __always_inline int ring_enter_page(struct ring_attempt *attempt, __u32 bytes)
{
	struct ring_writer *writer = &attempt->writer;
	struct ring_control *control = writer->control;
	__u32 page_count = LOAD(control->page_count);
	if (!page_count)
		return 0;
	/* Pairs with give_ring(). */
	bpf_order_loads();
	__u64 position = attempt->position = LOAD(control->position);
	writer->page = ring_page(writer, LOAD(control->first_page) +
						 (position >> POSITION_PAGE_SHIFT) % page_count);
	if (!writer->page)
		return 0;
	__u64 events = LOAD(control->events);
	attempt->events = events + ((events ^ position) & POSITION_EVENTS_ODD);
	attempt->now_ns = bpf_ktime_get_ns();
	__u64 others = __sync_fetch_and_add(&page_tail(writer->page)->writers, 1);
	/* If it has not moved, then the count and the time that were read belong to it. */
	if (LOAD(control->position) == position) {
		if (!others && (position & POSITION_BYTES_MASK) + bytes <= SHARED_PAGE_BYTES)
			return 1;
		ring_publish(attempt);
		(void)__sync_val_compare_and_swap(&control->position, position,
						  position_sequence(position)
								  << POSITION_PAGE_SHIFT |
							  (position & POSITION_EVENTS_ODD));
	}
	ring_leave_page(attempt);
	return 0;
}

/*
 * Returns the place for a record of at most `bytes`, of which the verifier is told `least_bytes`, a
 * constant. Then fill it and call ring_attempt_commit(). NULL means that it takes another attempt.
 */
static __always_inline void *ring_attempt_begin(struct ring_attempt *attempt, __u32 bytes,
						const __u32 least_bytes)
{
	struct ring_writer *writer = &attempt->writer;
	if (!ring_find(writer) || !ring_enter_page(attempt, sizeof(struct short_record) + bytes))
		return NULL;
	struct page *page = writer->page;
	__u64 used = attempt->position & POSITION_BYTES_MASK;
	/* This clock may step back by a few nanoseconds while the kernel adjusts it. */
	__u64 last_ns = used ? page_tail(page)->last_ns : LOAD(writer->control->last_ns);
	if (attempt->now_ns < last_ns)
		attempt->now_ns = last_ns;
	writer->delta_ns = used ? attempt->now_ns - last_ns : 0;
	if (!used)
		page_restart(page, position_sequence(attempt->position), attempt->now_ns,
			     attempt->events, LOAD(writer->control->lost));
	barrier_var(used);
	if (used > SHARED_PAGE_BYTES - sizeof(struct short_record) - least_bytes) {
		ring_leave_page(attempt);
		return NULL;
	}
	if (writer->delta_ns > RECORD_DELTA_MAX) {
		*(struct short_record *)(page->data + used) = (struct short_record){
			.head = record_head(TAG_TIME, 0), .value = attempt->now_ns};
		used += sizeof(struct short_record);
		writer->delta_ns = 0;
	}
	page_tail(page)->last_ns = attempt->now_ns;
	writer->used_bytes = used;
	return page->data + used;
}

/* Returns the record's time, or 0 if the writer was displaced and it takes another attempt. */
static __always_inline __u64 ring_attempt_commit(struct ring_attempt *attempt, __u32 bytes)
{
	struct ring_writer *writer = &attempt->writer;
	__u64 before = attempt->position;
	attempt->position = ((before & ~(__u64)POSITION_BYTES_MASK) ^ POSITION_EVENTS_ODD) |
			    (writer->used_bytes + bytes);
	attempt->events++;
	__u64 time_ns = 0;
	if (__sync_val_compare_and_swap(&writer->control->position, before, attempt->position) ==
	    before) {
		time_ns = attempt->now_ns;
		RAISE(writer->control->last_ns, time_ns);
		ring_publish(attempt);
	}
	ring_leave_page(attempt);
	return time_ns;
}

/* Returns the time that a record which could not be written would have had. */
static __always_inline __u64 ring_count_lost(struct ring_writer *writer)
{
	if (ring_find(writer))
		__sync_fetch_and_add(&writer->control->lost, 1);
	return bpf_ktime_get_ns();
}

/* Repeats `call`, which makes one attempt, and gives the record's time. Make it a SUBPROGRAM. */
#define RING_RETRY(ring, call)                                                              \
	({                                                                                  \
		__u64 time_ns = 0;                                                          \
		_Pragma("nounroll") for (int i = 0; i < RING_ATTEMPTS_MAX && !time_ns; i++) \
			time_ns = (call);                                                   \
		time_ns ? time_ns : ring_count_lost(&(struct ring_writer)RING(ring));       \
	})

#define SMALL_BODY_WORDS 4
#define NO_DURATION (~0U)

struct small_record {
	__u16 type, body_bytes;
	__u32 duration_offset;
	__u64 since_ns;
	__u64 body[SMALL_BODY_WORDS];
};

static __always_inline __u64 ring_attempt_small(struct ring_attempt *attempt,
						const struct small_record *record)
{
	struct stored {
		struct sized_record header;
		__u64 body[SMALL_BODY_WORDS];
	} *stored = ring_attempt_begin(attempt, sizeof(*stored), sizeof(*stored));
	if (!stored)
		return 0;
	__u32 bytes = sizeof(stored->header) + record->body_bytes;
	stored->header = (struct sized_record){
		.head = record_head(TAG_SIZED, attempt->writer.delta_ns),
		.type = record->type,
		.bytes = bytes,
	};
	__builtin_memcpy(stored->body, record->body, sizeof(stored->body));
	__u64 offset = record->duration_offset;
	barrier_var(offset);
	if (offset <= sizeof(stored->body) - sizeof(__u64))
		*(__u64 *)((__u8 *)stored->body + offset) =
			attempt->now_ns > record->since_ns ? attempt->now_ns - record->since_ns : 0;
	return ring_attempt_commit(attempt, bytes);
}

/* A ring for ring_write_sized() and ring_write_timed(). */
#define DEFINE_SHARED_RING(ring)                                           \
	DEFINE_RING(ring);                                                 \
	SUBPROGRAM __u64 ring##_attempt(const struct small_record *record) \
	{                                                                  \
		struct ring_attempt attempt = {.writer = RING(ring)};      \
		return record ? ring_attempt_small(&attempt, record) : 0;  \
	}                                                                  \
	struct small_record

/*
 * Writes a sized record, and gives its time. `bytes` is the body's size: a constant multiple of 4,
 * up to 32. The 8 bytes at `offset` of the body become that time minus `start_ns`, or 0 if less.
 */
#define ring_write_timed(ring, record_type, from, bytes, start_ns, offset)        \
	({                                                                        \
		struct small_record small = {.type = (record_type),               \
					     .body_bytes = (bytes),               \
					     .duration_offset = (offset),         \
					     .since_ns = (start_ns)};             \
		_Static_assert((bytes) <= sizeof(small.body) && (bytes) % 4 == 0, \
			       "the body must fit, and keep records aligned");    \
		__builtin_memcpy(small.body, from, bytes);                        \
		RING_RETRY(ring, ring##_attempt(&small));                         \
	})

/* The same for a record without a duration. */
#define ring_write_sized(ring, record_type, from, bytes) \
	ring_write_timed(ring, record_type, from, bytes, 0, NO_DURATION)
