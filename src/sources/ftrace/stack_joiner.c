#include "stack_joiner.h"

/* One interrupt may expire dozens of timers, with several events each. */
#define HELD_MAX 256
#define USER_FRAMES_MAX 8

struct held {
	uint64_t time_ns;
	struct trace_head head;
	bool has_kernel_stack, is_whole;
	size_t bytes;
	uint64_t frames[STACK_MAX_FRAMES + USER_FRAMES_MAX];
	uint8_t entry[];
};

struct stack_joiner {
	struct stack_layout layout;
	size_t first, count;
	struct held *held[HELD_MAX];
};

struct stack_joiner *stack_joiner_new(const struct stack_layout *layout)
{
	struct stack_joiner *joiner = calloc(1, sizeof(*joiner));
	if (joiner)
		joiner->layout = *layout;
	return joiner;
}

/*
 * The kernel gives an event's stacks the event's own head. All of it counts, since what runs on
 * the way out of an interrupt differs from the interrupted code only in having interrupts off.
 */
static bool is_same_context(const struct trace_head *a, const struct trace_head *b)
{
	return a->tid == b->tid && a->flags == b->flags && a->preempt_count == b->preempt_count;
}

static struct held *held_at(struct stack_joiner *joiner, size_t index)
{
	return joiner->held[(joiner->first + index) % HELD_MAX];
}

static void write_first(struct stack_joiner *joiner, struct ring_writer *writer)
{
	struct held *held = held_at(joiner, 0);
	size_t frame_bytes =
		((size_t)held->head.kernel_frames + held->head.user_frames) * sizeof(uint64_t);
	size_t bytes = LESSER(held->bytes, TRACE_BODY_MAX_BYTES - frame_bytes);
	uint8_t *body = write_entry(writer, held->time_ns, (struct trace_body){held->entry, bytes},
				    frame_bytes);
	memcpy(body, &held->head, sizeof(held->head));
	memcpy(body + bytes, held->frames, frame_bytes);
	free(held);
	joiner->first = (joiner->first + 1) % HELD_MAX;
	joiner->count--;
}

void stack_joiner_settle(struct stack_joiner *joiner, struct ring_writer *writer,
			 uint64_t before_ns)
{
	while (joiner->count &&
	       (held_at(joiner, 0)->is_whole || held_at(joiner, 0)->time_ns < before_ns))
		write_first(joiner, writer);
}

static uint8_t copy_frames(uint64_t *frames, struct trace_body entry, size_t offset, size_t most)
{
	struct cursor cursor = {
		.data = entry.data, .size = entry.bytes, .offset = LESSER(offset, entry.bytes)};
	uint8_t count = 0;
	while (count < most && cursor_copy(&cursor, &frames[count], sizeof(*frames)) &&
	       frames[count] && frames[count] != UINT64_MAX)
		count++;
	return count;
}

static void attach(const struct stack_layout *layout, struct held *held, struct trace_body entry)
{
	uint32_t count = 0;
	if (entry_id(entry) == layout->user_id) {
		held->head.user_frames = copy_frames(held->frames + held->head.kernel_frames, entry,
						     layout->user_offset, USER_FRAMES_MAX);
		held->is_whole = true;
	} else if (layout->count_offset + sizeof(count) <= entry.bytes) {
		memcpy(&count, entry.data + layout->count_offset, sizeof(count));
		held->head.kernel_frames = copy_frames(held->frames, entry, layout->kernel_offset,
						       LESSER(count, STACK_MAX_FRAMES));
		held->has_kernel_stack = true;
	}
}

/* A stack is that of the newest event that waits for one. Any newer events interrupted that. */
static void join(struct stack_joiner *joiner, const struct trace_head *head,
		 struct trace_body entry)
{
	for (size_t at = joiner->count; at-- > 0;) {
		struct held *held = held_at(joiner, at);
		if (held->is_whole || !is_same_context(&held->head, head) ||
		    (held->has_kernel_stack && entry_id(entry) == joiner->layout.kernel_id))
			continue;
		attach(&joiner->layout, held, entry);
		while (++at < joiner->count)
			held_at(joiner, at)->is_whole = true;
		return;
	}
}

void stack_joiner_add(struct stack_joiner *joiner, struct ring_writer *writer, uint64_t time_ns,
		      struct trace_body entry)
{
	struct trace_head head;
	memcpy(&head, entry.data, sizeof(head));
	head.kernel_frames = head.user_frames = 0;
	bool is_stack = entry_id(entry) == joiner->layout.kernel_id ||
			entry_id(entry) == joiner->layout.user_id;
	if (is_stack) {
		join(joiner, &head, entry);
		stack_joiner_settle(joiner, writer, 0);
		return;
	}
	if (joiner->count == HELD_MAX)
		write_first(joiner, writer);
	size_t bytes = LESSER(entry.bytes, TRACE_BODY_MAX_BYTES) / 4 * 4;
	struct held *held = malloc(sizeof(*held) + bytes);
	if (!held) {
		stack_joiner_settle(joiner, writer, UINT64_MAX);
		write_entry(writer, time_ns, entry, 0);
		return;
	}
	joiner->held[(joiner->first + joiner->count++) % HELD_MAX] = held;
	held->time_ns = time_ns;
	held->head = head;
	held->has_kernel_stack = held->is_whole = false;
	held->bytes = bytes;
	memcpy(held->entry, entry.data, held->bytes);
}
