/*
 * Stacks that were unwound while their process ran, in a ring until a snapshot wants them. The ring
 * is written in parts, each of which defines all the locations that it uses.
 */
#pragma once

#include "raw_stacks.h"
#include "worker_ring.h"

/* Unwind into `user`, and then add that to the log. */
struct unwound_log {
	struct ring_writer writer;
	struct unwound user;
	uint64_t part_end; /* the page at which the next part begins */
	struct bytes record;
};

/* The log must stay where it is. */
void unwound_log_open(struct unwound_log *log, struct worker_ring *ring);
/* Call it before each stack is unwound. */
void unwound_log_prepare(struct unwound_log *log);
void unwound_log_add(struct unwound_log *log, const struct raw_stack *stack);
/* It is left out if this part has the same already. */
void unwound_log_note(struct unwound_log *log, struct note_facts facts, const char *text,
		      uint64_t time_ns);

/* A mapping as /proc had it at `read_ns`, for a stack that was copied at `used_ns`. */
struct seen_mapping {
	uint64_t start, bytes, offset;
	uint32_t pid, reserved;
	uint64_t read_ns, used_ns;
};

/* The path is empty if it has no file. It is left out if this part has the same already. */
void unwound_log_mapping(struct unwound_log *log, const struct seen_mapping *seen,
			 const char *path);
void unwound_log_clear(struct unwound_log *log);

/* What the logs of a snapshot hold. It borrows from their pages. All zeros is an empty one. */
struct unwound_stacks {
	VEC(struct state_record) records;
	struct idmap location_by_id; /* among the records; taken out once it has been wanted */
	struct idmap threads_stacks; /* a set, by unwound_key() */
	VEC(struct sampled_callers {
		const uint8_t *frames; /* all addresses but the first, and the located frames */
		uint8_t address_count, located_count;
		bool is_cut;
	}) callers;
	struct idmap callers_by_id, callers_by_sample;
	VEC(struct logged_mapping {
		struct seen_mapping seen;
		const char *path;
	}) mappings;
};

uint64_t unwound_key(uint32_t tid, uint64_t time_ns);
/* Takes one ring's pages. False when memory ran out. */
bool unwound_stacks_add(struct unwound_stacks *stacks, const struct page *pages, size_t count);
/* Appends the records of the locations in a stack, unless an earlier call has. */
void unwound_stacks_locate(struct unwound_stacks *stacks, const struct stack *stack,
			   struct bytes *records);
void unwound_stacks_clear(struct unwound_stacks *stacks);
