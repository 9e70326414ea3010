#include "whole_samples.h"

#include "stack.h"

#define FRAMES_MAX_BYTES (STACK_MAX_FRAMES * sizeof(uint64_t) + sizeof(struct unwound))

static uint64_t address_at(const uint8_t *frames, size_t index)
{
	uint64_t address;
	memcpy(&address, frames + index * sizeof(address), sizeof(address));
	return address;
}

/*
 * The kernel can follow frame pointers beyond the copy, and onto another stack. If its chain has
 * the last frame that was unwound, at about the same depth, then the rest of it is added.
 */
static void extend(struct unwound *user, const uint8_t *chain, size_t count)
{
	size_t last = user->address_count - 1U;
	/* The chain lacks the caller of a function that has not made its frame. */
	size_t at =
		last < count && address_at(chain, last) == user->addresses[last] ? last : last - 1;
	if (at >= count || address_at(chain, at) != user->addresses[last])
		return;
	while (++at < count && address_at(chain, at) && user->address_count < STACK_MAX_FRAMES)
		user->addresses[user->address_count++] = address_at(chain, at);
	bool is_mark_last = user->located_count &&
			    user->located[user->located_count - 1].position == last + 1 &&
			    (user->located_count == 1 ||
			     user->located[user->located_count - 2].position <= last);
	if (user->address_count == last + 1 || !is_mark_last)
		return;
	/* Frames that only a runtime could name are missing still. */
	if (user->located_count > 1 || user->address_count == STACK_MAX_FRAMES)
		user->located[user->located_count - 1].position = user->address_count;
	else
		user->located_count--;
}

/* Returns the size of the new record's body, or 0 if the sample stays as it is. */
static size_t rewrite(struct record record, struct unwound_stacks *unwound, uint8_t *to,
		      struct bytes *records)
{
	struct sample_body body;
	if (record.type != SAMPLE_RECORD || !cursor_copy(&record.body, &body, sizeof(body)))
		return 0;
	const struct sampled_callers *callers =
		vec_at(&unwound->callers,
		       idmap_get(&unwound->callers_by_sample, unwound_key(body.tid, record.time)));
	size_t kernel_bytes = body.kernel_frames * sizeof(uint64_t);
	const uint8_t *frames =
		cursor_take(&record.body, kernel_bytes + body.user_frames * sizeof(uint64_t));
	if (!callers || !frames || !body.user_frames || body.kernel_frames > STACK_MAX_FRAMES)
		return 0;
	struct unwound user = {.address_count = callers->address_count,
			       .located_count = callers->located_count,
			       .addresses = {address_at(frames, body.kernel_frames)}};
	size_t caller_bytes = (callers->address_count - 1U) * sizeof(uint64_t);
	memcpy(user.addresses + 1, callers->frames, caller_bytes);
	memcpy(user.located, callers->frames + caller_bytes + 1,
	       callers->located_count * sizeof(*user.located));
	if (callers->is_cut)
		extend(&user, frames + kernel_bytes, body.user_frames);
	body.user_frames = user.address_count;
	uint8_t *start = mempcpy(to, &body, sizeof(body));
	uint8_t *end = unwound_write(&user, 0, mempcpy(start, frames, kernel_bytes));
	memset(end, 0, 3);
	unwound_stacks_locate(unwound,
			      &(struct stack){.frames = start,
					      .kernel_frames = body.kernel_frames,
					      .user_frames = body.user_frames,
					      .located_frames = user.located_count},
			      records);
	return ROUND_UP((size_t)(end - to) - !user.located_count, 4);
}

_Static_assert(sizeof(struct sized_record) + sizeof(struct sample_body) +
			       2 * STACK_MAX_FRAMES * sizeof(uint64_t) +
			       LOCATED_FRAMES_MAX * sizeof(struct located_frame) + 4 <=
		       PAGE_DATA_BYTES,
	       "a sample fits a page");

/* Keeps a labelled page ahead of the writer, so that it never comes round. */
static bool make_room(struct ring_writer *writer, struct bytes *memory, const struct page *model)
{
	if (writer->head->sequence < writer->page_count)
		return true;
	struct page *page = bytes_extend(memory, sizeof(*page));
	if (!page)
		return false;
	page->header = model->header;
	/* No ring held it, and so a dump of this memory must not give it as one of the ring's. */
	page->header.chain = 0;
	writer->pages = (struct page *)memory->data;
	writer->page = writer->page ? page - 1 : NULL;
	writer->page_count++;
	return true;
}

bool whole_samples_join(struct ring_copy *ring, struct unwound_stacks *unwound,
			struct bytes *memory, struct bytes *records)
{
	const struct page *first = ring->pages;
	struct ring_head head = {.lost = first->header.lost};
	struct ring_writer writer = {.head = &head, .events = first->header.events_before};
	for (const struct page *page = first; page < first + ring->page_count; page++) {
		ring_writer_lose(&writer, page->header.lost - head.lost);
		struct record_walk walk = page_records(page);
		for (struct record record; record_next(&walk, &record) > 0;) {
			uint8_t body[sizeof(struct sample_body) + FRAMES_MAX_BYTES];
			if (record.tag != TAG_SIZED || !make_room(&writer, memory, first))
				return !memory->failed;
			size_t size = rewrite(record, unwound, body, records);
			memcpy(ring_writer_add(&writer, record.time, (uint16_t)record.type,
					       size ?: record.body.size),
			       size ? body : record.body.data, size ?: record.body.size);
		}
	}
	ring_writer_commit(&writer);
	for (size_t i = 0; i < head.sequence; i++)
		writer.pages[i].header.sequence += first->header.sequence - 1;
	ring->pages = writer.pages;
	ring->page_count = head.sequence;
	return true;
}
