#include "ring_writer.h"

#include "cleanup.h"

struct ring_writer ring_writer_resume(struct page *pages, uint32_t page_count,
				      struct ring_head *head)
{
	struct ring_writer writer = {
		.pages = pages, .page_count = page_count, .head = head, .events = head->events};
	struct page *last = &pages[(head->sequence + page_count - 1) % page_count];
	if (head->sequence && last->header.sequence == head->sequence) {
		struct page_span span = page_span(last);
		writer.events = GREATER(writer.events, last->header.events_before + span.events);
		writer.last_ns = span.last_time;
	}
	return writer;
}

void ring_writer_commit(struct ring_writer *writer)
{
	if (writer->page)
		page_commit(writer->page, writer->used_bytes);
	/* Pairs with the load in ring_head_view(). */
	__atomic_store_n(&writer->head->events, writer->events, __ATOMIC_RELEASE);
}

static void turn_page(struct ring_writer *writer, uint64_t time_ns)
{
	struct ring_head *head = writer->head;
	ring_writer_commit(writer);
	writer->page = &writer->pages[head->sequence % writer->page_count];
	page_void(writer->page);
	writer->page->header.lost = head->lost;
	page_begin(writer->page, head->sequence + 1, time_ns, writer->events);
	/* Pairs with the load in ring_head_view(). */
	__atomic_store_n(&head->sequence, head->sequence + 1, __ATOMIC_RELEASE);
	writer->used_bytes = 0;
}

/* Makes room for a record, and writes its first word. */
static inline uint8_t *begin_record(struct ring_writer *writer, uint64_t time_ns, unsigned tag,
				    size_t bytes)
{
	/* The kernel's clock may step back by a few nanoseconds while it is adjusted. */
	time_ns = GREATER(time_ns, writer->last_ns);
	uint64_t delta_ns = time_ns - writer->last_ns;
	size_t leap_bytes = delta_ns > RECORD_DELTA_MAX ? sizeof(struct short_record) : 0;
	if (!writer->page || writer->used_bytes + leap_bytes + bytes > PAGE_DATA_BYTES) {
		turn_page(writer, time_ns);
		delta_ns = 0;
	} else if (leap_bytes) {
		memcpy(writer->page->data + writer->used_bytes,
		       &(struct short_record){record_head(TAG_TIME, 0), time_ns}, leap_bytes);
		writer->used_bytes += (uint32_t)leap_bytes;
		delta_ns = 0;
	}
	uint32_t head = record_head(tag, delta_ns);
	uint8_t *rest = mempcpy(writer->page->data + writer->used_bytes, &head, sizeof(head));
	writer->used_bytes += (uint32_t)bytes;
	writer->last_ns = time_ns;
	writer->events++;
	return rest;
}

uint8_t *ring_writer_add(struct ring_writer *writer, uint64_t time_ns, uint16_t type,
			 size_t body_bytes)
{
	uint16_t shape[2] = {type, (uint16_t)(sizeof(struct sized_record) + body_bytes)};
	return mempcpy(begin_record(writer, time_ns, TAG_SIZED, shape[1]), shape, sizeof(shape));
}

void ring_writer_add_short(struct ring_writer *writer, uint64_t time_ns, unsigned tag,
			   uint64_t value)
{
	memcpy(begin_record(writer, time_ns, tag, sizeof(struct short_record)), &value,
	       sizeof(value));
}

void ring_writer_lose(struct ring_writer *writer, uint64_t events)
{
	if (!events)
		return;
	ring_writer_commit(writer);
	writer->page = NULL;
	writer->head->lost += events;
}

void ring_writer_overwrite(struct ring_writer *writer, uint64_t events)
{
	if (!events)
		return;
	uint64_t sequence = writer->head->sequence;
	for (uint64_t back = LESSER(sequence, writer->page_count); back; back--)
		page_void(&writer->pages[(sequence - back) % writer->page_count]);
	writer->page = NULL;
	writer->events += events;
	ring_writer_commit(writer);
}

struct ring_view ring_head_view(const struct ring_head *head, const struct page *pages,
				uint32_t page_count)
{
	struct ring_view view = {.pages = pages,
				 .page_count = page_count,
				 .stream = pages->header.stream,
				 .writer = pages->header.writer};
	/* In this order, so that the sequence is at least that of the last event. */
	view.events = __atomic_load_n(&head->events, __ATOMIC_ACQUIRE);
	view.sequence = __atomic_load_n(&head->sequence, __ATOMIC_ACQUIRE);
	return view;
}
