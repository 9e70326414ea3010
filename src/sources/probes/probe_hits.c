#include "probe_hits.h"

#include "clocks.h"

#define BATCH_IS_FULL (-EAGAIN)

struct record_body {
	uint8_t data[TRACE_BODY_MAX_BYTES - HIT_FRAMES * sizeof(uint64_t)];
	size_t bytes;
};

static void put(struct record_body *body, size_t offset, const void *data, size_t size)
{
	if (offset + size <= sizeof(body->data))
		memcpy(body->data + offset, data, size);
}

/* The end of the fields that every hit has. The kernel puts the pointers after the arguments. */
static size_t fixed_bytes(const struct trace_definition *definition)
{
	size_t end = sizeof(struct trace_head) + sizeof(uint64_t);
	for (size_t i = 0; i < definition->field_count; i++) {
		const struct trace_field_facts *facts = &definition->fields[i].facts;
		if (facts->is_fetched)
			end = GREATER(GREATER(end, (size_t)facts->offset + facts->bytes),
				      facts->pointers_offset +
					      facts->pointer_count * sizeof(uint64_t));
	}
	return end;
}

static void put_string(struct record_body *body, const struct trace_field_facts *facts,
		       const void *text, size_t size)
{
	size = LESSER(size, sizeof(body->data) - body->bytes);
	put(body, facts->offset, (uint16_t[]){(uint16_t)body->bytes, (uint16_t)size},
	    2 * sizeof(uint16_t));
	put(body, body->bytes, text, size);
	body->bytes += size;
}

/* `words` is all that follows the hit. Readers take a value behind a null pointer as unknown. */
static void put_argument(struct record_body *body, const struct trace_field_facts *facts,
			 const struct probe_hit *hit, struct cursor words,
			 const struct fetch_plan *plan, size_t position)
{
	struct cursor at = words;
	uint64_t word;
	if ((hit->failed[position / 64] >> position % 64 & 1) ||
	    !cursor_take(&at, position * sizeof(word)) || !cursor_copy(&at, &word, sizeof(word)))
		return;
	for (size_t i = 0; i < facts->pointer_count; i++)
		put(body, facts->pointers_offset + i * sizeof(word), &(uint64_t){hit->address},
		    sizeof(word));
	if (plan->is_comm) {
		put_string(body, facts, hit->comm, strnlen(hit->comm, sizeof(hit->comm) - 1) + 1);
	} else if (plan->fetch.bytes) {
		word = fetch_plan_value(plan, word);
		put(body, facts->offset, &word, plan->fetch.bytes);
	} else if (cursor_take(&words, (uint32_t)word) && cursor_left(&words) >= word >> 32) {
		put_string(body, facts, words.data + words.offset, word >> 32);
	}
}

static void write_event(struct probe_hits *hits, const struct user_event *event,
			const struct probe_hit *hit, const struct record_body *body)
{
	struct ring_writer *writer = hits->writer_of(hits->context, hit->cpu, event->mode);
	size_t frames = event->traced->with_stack ? LESSER(hit->frame_count, HIT_FRAMES) : 0;
	size_t bytes = ROUND_UP(body->bytes, 4), frame_bytes = frames * sizeof(*hit->frames);
	if (!writer)
		return;
	uint8_t *to = ring_writer_add(writer, hit->time_ns, (uint16_t)event->definition->id,
				      bytes + frame_bytes);
	memcpy(mempcpy(to, body->data, bytes), hit->frames, frame_bytes);
	memcpy(to, &(struct trace_head){.user_frames = (uint8_t)frames, .tid = hit->tid},
	       sizeof(struct trace_head));
	ring_writer_commit(writer);
	hits->room_bytes -= LESSER(hits->room_bytes, bytes + frame_bytes);
}

/* Returns the position of the next event's first fetch. */
static size_t translate(struct probe_hits *hits, const struct user_event *event,
			const struct probe_hit *hit, struct cursor words, size_t position)
{
	const struct user_place *place = &hits->probes->places.items[hit->place];
	const struct trace_definition *definition = event->definition;
	struct record_body body = {.bytes = fixed_bytes(definition)};
	body.bytes = LESSER(body.bytes, sizeof(body.data));
	for (size_t i = 0; i < definition->field_count && definition->fields[i].facts.is_fetched &&
			   position < place->plans.count;
	     i++, position++)
		put_argument(&body, &definition->fields[i].facts, hit, words,
			     &place->plans.items[position], position);
	struct filtered_event seen = {.body = {body.data, body.bytes},
				      .comm = hit->comm,
				      .cpu = hit->cpu,
				      .tid = hit->tid};
	if (event->traced->is_recorded && event_filter_passes(&event->filter, &seen))
		write_event(hits, event, hit, &body);
	if (event->traced->triggers && event_filter_passes(&event->trigger_filter, &seen))
		hits->on_trigger(hits->context, hit->time_ns, definition->id, hit->tid);
	return position;
}

static int on_hit(void *context, void *data, size_t size)
{
	struct probe_hits *hits = context;
	struct cursor record = cursor_over(data, size);
	const struct probe_hit *hit = cursor_take(&record, sizeof(*hit));
	const struct user_place *place = hit ? vec_at(&hits->probes->places, hit->place) : NULL;
	if (!place)
		return 0;
	size_t position = 0;
	vec_each(index, &place->events)
		position = translate(hits, &hits->probes->events.items[*index], hit,
				     cursor_over(hit + 1, cursor_left(&record)), position);
	hits->drained_ns = GREATER(hits->drained_ns, hit->time_ns);
	/* Hits that no filter passes must end a batch too. */
	hits->room_bytes -= LESSER(hits->room_bytes, sizeof(struct sized_record));
	return hits->room_bytes ? 0 : BATCH_IS_FULL;
}

int probe_hits_open(struct probe_hits *hits)
{
	int fd = user_probes_fd(hits->probes);
	hits->drained_ns = fd < 0 ? UINT64_MAX : 0;
	return fd < 0 || (hits->queue = ring_buffer__new(fd, on_hit, hits, NULL))
		       ? 0
		       : negative_errno();
}

static void note_losses(const struct probe_hits *hits)
{
	uint64_t *lost = hits->probes->lost.data;
	for (size_t i = 0; i < hits->probes->lost.bytes / sizeof(*lost); i++) {
		struct ring_writer *writer =
			__atomic_load_n(&lost[i], __ATOMIC_RELAXED)
				? hits->writer_of(hits->context, (uint32_t)(i / HIT_MODES),
						  i % HIT_MODES)
				: NULL;
		if (writer)
			ring_writer_lose(writer,
					 __atomic_exchange_n(&lost[i], 0, __ATOMIC_RELAXED));
	}
}

bool probe_hits_read(struct probe_hits *hits, size_t most_bytes)
{
	if (!hits->queue)
		return false;
	uint64_t now_ns = monotonic_ns();
	hits->room_bytes = most_bytes;
	bool has_more = ring_buffer__consume(hits->queue) == BATCH_IS_FULL;
	/* The queue was full when they were lost, so they came after all that it held. */
	if (!has_more) {
		note_losses(hits);
		hits->drained_ns = GREATER(hits->drained_ns, now_ns);
	}
	return has_more;
}
