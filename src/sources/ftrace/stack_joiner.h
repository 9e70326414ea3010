/*
 * ftrace writes an event's kernel and user stacks as two more entries, between which an interrupt
 * may write events of its own. This holds each event back until its stacks have come.
 */
#pragma once

#include "cleanup.h"
#include "ring_writer.h"
#include "trace_event.h"

#define ENTRIES_PER_STACKED_EVENT 3

/* Where the kernel's two entries keep their frames. */
struct stack_layout {
	uint16_t kernel_id, user_id;
	uint16_t count_offset, kernel_offset, user_offset;
};

struct stack_joiner;

/* Settle all before free(). */
struct stack_joiner *stack_joiner_new(const struct stack_layout *layout);
/* Takes any entry of the buffer. */
void stack_joiner_add(struct stack_joiner *joiner, struct ring_writer *writer, uint64_t time_ns,
		      struct trace_body entry);
/* Writes the events from before a time with what stacks they have. */
void stack_joiner_settle(struct stack_joiner *joiner, struct ring_writer *writer,
			 uint64_t before_ns);

static inline uint16_t entry_id(struct trace_body entry)
{
	uint16_t id;
	memcpy(&id, entry.data, sizeof(id));
	return id;
}

/* Writes an entry as a record. Its id, the first two bytes, makes way for the counts of frames. */
static inline uint8_t *write_entry(struct ring_writer *writer, uint64_t time_ns,
				   struct trace_body entry, size_t frame_bytes)
{
	size_t bytes = LESSER(entry.bytes, TRACE_BODY_MAX_BYTES - frame_bytes) / 4 * 4;
	uint8_t *body = ring_writer_add(writer, time_ns, entry_id(entry), bytes + frame_bytes);
	/* Knowing a bound, gcc would use `rep movs`, which is slow to start. */
	__asm__("" : "+r"(bytes));
	memcpy(body, entry.data, bytes);
	body[0] = body[1] = 0;
	return body;
}
