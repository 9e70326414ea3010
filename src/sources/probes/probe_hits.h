/* Moves the hits of probes in programs from their queue into our rings, as ftrace's events. */
#pragma once

#include "ring_writer.h"
#include "user_probes.h"

/* Set the members above the blank line, and zero the rest. */
struct probe_hits {
	const struct user_probes *probes;
	/* NULL if there is no such ring. */
	struct ring_writer *(*writer_of)(void *context, uint32_t cpu, unsigned mode);
	void (*on_trigger)(void *context, uint64_t time_ns, uint32_t event_id, uint32_t tid);
	void *context;

	struct ring_buffer *queue; /* NULL if there are no such probes */
	size_t room_bytes;
	uint64_t drained_ns; /* it has had every hit up to this time */
};

int probe_hits_open(struct probe_hits *hits);
/* Moves about `most_bytes`, and notes the losses. Returns whether more hits are waiting. */
bool probe_hits_read(struct probe_hits *hits, size_t most_bytes);
