#include "stack_scrub.h"

#include "event.h"

/* Unlike event_decode_trace(), this needs no definition. It leaves the record's body its fields. */
static bool take_trace_stack(struct record *record, const struct state *state, struct stack *ret)
{
	struct trace_head head;
	if (!cursor_copy(&record->body, &head, sizeof(head)))
		return false;
	const struct thread *thread = state ? state_thread(state, head.tid, record->time) : NULL;
	struct stack stack = {.time_ns = record->time,
			      .pid = thread ? thread->pid : ID_UNKNOWN,
			      .kernel_frames = head.kernel_frames,
			      .user_frames = head.user_frames};
	size_t frame_bytes = stack_depth(&stack) * sizeof(uint64_t);
	if (frame_bytes > cursor_left(&record->body))
		return false;
	record->body.size -= frame_bytes;
	stack.frames = record->body.data + record->body.size;
	*ret = stack;
	return true;
}

static bool take_stack(const struct page *page, struct record *record, const struct state *state,
		       struct stack *ret)
{
	if (record->tag != TAG_SIZED)
		return false;
	if (page->header.stream == STREAM_TRACE)
		return take_trace_stack(record, state, ret);
	struct event event;
	if (!event_decode_sized(page, record, &event))
		return false;
	*ret = event.stack;
	return true;
}

bool page_needs_scrub(const struct page *page)
{
	unsigned stream = page->header.stream;
	if (!stream_has_stacks(stream))
		return false;
	struct record_walk walk = page_records(page);
	struct stack stack;
	for (struct record record; record_next(&walk, &record) > 0;)
		if (take_stack(page, &record, NULL, &stack) &&
		    (stream == STREAM_TRACE ? stack_depth(&stack) > 0 : stack.user_frames > 1))
			return true;
	return false;
}

bool page_note_stack_owners(const struct page *page, struct task_set *tasks)
{
	if (!stream_has_stacks(page->header.stream))
		return true;
	struct record_walk walk = page_records(page);
	struct stack stack;
	for (struct record record; record_next(&walk, &record) > 0;) {
		if (!take_stack(page, &record, NULL, &stack) || stack.user_frames <= 1)
			continue;
		struct trace_head head;
		memcpy(&head, record.body.data, sizeof(head));
		if (page->header.stream == STREAM_TRACE ? !idmap_put(&tasks->tids, head.tid, 0)
							: !idmap_put(&tasks->pids, stack.pid, 0))
			return false;
	}
	return true;
}

/* The first user frame is the instruction that was interrupted, which is code in any case. */
static void cut_stack(const struct stack *stack, const struct state *state)
{
	size_t depth = stack_depth(stack);
	for (size_t i = stack->kernel_frames + 1U; i < depth; i++) {
		uint8_t *frame = (uint8_t *)stack->frames + i * sizeof(uint64_t);
		uint64_t address;
		memcpy(&address, frame, sizeof(address));
		/* The kernel walks on past a return address of 0, though readers stop there. */
		if (!address || !state ||
		    !state_user_place(state, stack->pid, address - 1, stack->time_ns).mapped) {
			memset(frame, 0, (depth - i) * sizeof(uint64_t));
			return;
		}
	}
}

static void copy_range(uint8_t *to, struct trace_body body, size_t offset, size_t bytes)
{
	if (offset < body.bytes)
		memcpy(to + offset, body.data + offset, LESSER(bytes, body.bytes - offset));
}

static void copy_field(uint8_t *to, struct trace_body body, const struct trace_field *field)
{
	const struct trace_field_facts *facts = &field->facts;
	copy_range(to, body, facts->pointers_offset, facts->pointer_count * sizeof(uint64_t));
	if (facts->place == PLACE_POINTED || facts->place == PLACE_RELATIVE)
		copy_range(to, body, facts->offset, sizeof(uint32_t));
	struct trace_body items = trace_field_items(field, body);
	if (!items.data)
		return;
	if (facts->type == TRACE_STRING)
		items.bytes = strnlen((const char *)items.data, items.bytes);
	copy_range(to, body, (size_t)(items.data - body.data), items.bytes);
}

static void clear_unused_bytes(struct trace_body body, const struct trace_definition *definition)
{
	uint8_t used[PAGE_DATA_BYTES];
	memset(used, 0, body.bytes);
	copy_range(used, body, 0, sizeof(struct trace_head));
	for (size_t i = 0; i < definition->field_count; i++)
		copy_field(used, body, &definition->fields[i]);
	memcpy((uint8_t *)body.data, used, body.bytes);
}

void page_scrub(struct page *page, const struct state *state, const struct trace_catalog *catalog)
{
	if (!page_needs_scrub(page))
		return;
	struct record_walk walk = page_records(page);
	struct stack stack;
	for (struct record record; record_next(&walk, &record) > 0;) {
		if (!take_stack(page, &record, state, &stack))
			continue;
		cut_stack(&stack, state);
		const struct trace_definition *definition =
			catalog && page->header.stream == STREAM_TRACE
				? trace_catalog_find(catalog, record.type)
				: NULL;
		if (definition)
			clear_unused_bytes((struct trace_body){.data = record.body.data,
							       .bytes = record.body.size},
					   definition);
	}
}
