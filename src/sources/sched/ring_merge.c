#include "ring_merge.h"

struct ring_reader {
	const struct ring_view *ring;
	struct ring_cursor cursor;
	struct page page;
	struct record_walk walk;
	struct record record;
	bool has_record;
};

static bool turn_page(struct ring_merge *merge, struct ring_reader *reader)
{
	uint64_t events = reader->cursor.events;
	if (!ring_follow(reader->ring, &reader->cursor, &reader->page, 1))
		return false;
	const struct page_header *header = &reader->page.header;
	merge->was_overtaken |=
		header->events_before != events && header->base_time > merge->from_ns;
	reader->walk = page_records(&reader->page);
	return true;
}

static bool advance(struct ring_merge *merge, struct ring_reader *reader)
{
	do {
		while (record_next(&reader->walk, &reader->record) <= 0)
			if (!turn_page(merge, reader))
				return reader->has_record = false;
	} while (reader->record.time < merge->from_ns);
	return reader->has_record = true;
}

static void sift_down(struct ring_merge *merge, size_t at)
{
	struct ring_reader **heap = merge->heap.items, *sinking = heap[at];
	for (size_t child; (child = 2 * at + 1) < merge->heap.count; at = child) {
		child += child + 1 < merge->heap.count &&
			 heap[child + 1]->record.time < heap[child]->record.time;
		if (heap[child]->record.time >= sinking->record.time)
			break;
		heap[at] = heap[child];
	}
	heap[at] = sinking;
}

bool ring_merge_resume(struct ring_merge *merge, const ring_views *rings, uint64_t from_ns)
{
	merge->from_ns = from_ns;
	merge->heap.count = 0;
	vec_each(ring, rings) {
		while (merge->by_cpu.count <= ring->writer)
			if (!vec_push(&merge->by_cpu, NULL))
				return false;
		struct ring_reader **place = &merge->by_cpu.items[ring->writer];
		struct ring_reader *reader = *place = *place ? *place : calloc(1, sizeof(*reader));
		if (!reader)
			return false;
		reader->ring = ring;
		if ((reader->has_record || advance(merge, reader)) &&
		    !vec_push(&merge->heap, reader))
			return false;
	}
	for (size_t at = merge->heap.count / 2; at-- > 0;)
		sift_down(merge, at);
	return true;
}

bool ring_merge_next(struct ring_merge *merge, uint64_t until_ns, struct event *ret)
{
	for (bool is_known = false; !is_known;) {
		struct ring_reader **heap = merge->heap.items;
		if (!merge->heap.count || heap[0]->record.time > until_ns)
			return false;
		is_known =
			event_decode(&heap[0]->page, &heap[0]->record, ret) && event_has_other(ret);
		if (!advance(merge, heap[0]))
			heap[0] = heap[--merge->heap.count];
		if (merge->heap.count > 1)
			sift_down(merge, 0);
	}
	return true;
}

void ring_merge_clear(struct ring_merge *merge)
{
	vec_each(reader, &merge->by_cpu)
		free(*reader);
	vec_clear(&merge->by_cpu);
	vec_clear(&merge->heap);
	merge->was_overtaken = false;
}
