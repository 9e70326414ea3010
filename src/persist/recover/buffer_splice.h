/* Goes on from where a mirror ends, with what ftrace's persistent buffer had after that. */
#pragma once

#include "page_collection.h"
#include "ring.h"

/* Fill in the first part. */
struct splice {
	struct found recording;
	const ring_copies *mirrored;
	uint64_t mirrored_ns;
	const struct bytes *definitions; /* of the events that the user asked for */
	bool has_all_in_scope;

	ring_copies runs;	/* each continues its CPU's count, if its stream is STREAM_SCHED */
	uint64_t hole_until_ns; /* if the buffer did not reach back to the mirror's end unbroken */
	bool is_damaged;	/* the kernel dropped pages of it */
	bool is_foreign;	/* it contradicts the mirror, so there are no runs */
	/* Those that wrote to the buffer, and of which it has nothing. */
	uint32_t cpus_missing, first_missing_cpu;
	VEC(struct page *) memory;
};

/* Appends the tasks that began, or were renamed, to the state. False when memory ran out. */
bool splice_buffer(struct splice *splice, struct bytes *state_records);
void splice_clear(struct splice *splice);

/* The buffer always has these, since they replace our own scheduler events and task names. */
#define BUFFER_OWN_EVENTS 5
extern const char *const buffer_own_events[BUFFER_OWN_EVENTS];
bool buffer_event_is_own(const char *event);
