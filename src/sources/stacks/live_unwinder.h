/*
 * Unwinds copies of stacks while their process still runs the same code. That is needed for frames
 * that only its memory can name, and for samples, whose copies are too many to keep. Other stacks
 * are left to the snapshot.
 */
#pragma once

#include "kept_files.h"
#include "latency_programs.h"
#include "live_process.h"
#include "unwound_log.h"

struct live_unwinder {
	struct live_processes processes;
	struct unwinding unwinding;
	struct unwound_log runs, waits;
	struct kept_files kept;
	VEC(struct followed_ring {
		const struct page *pages;
		struct ring_cursor cursor;
		struct raw_reader reader;
	}) rings;
	uint64_t now_ns, expired_ns;
	size_t unwound_count;
};

/* Makes processes that have been found to run Python known to the BPF programs. */
struct live_processes live_processes_for(const struct latency *latency);

/* It must stay where it is. The first ring may be NULL, if no running thread's stack will come. */
void live_unwinder_open(struct live_unwinder *unwinder, const struct latency *latency,
			struct worker_ring *runs, struct worker_ring *waits);
/* Takes what these rings of raw stacks have gained since the last call. */
void live_unwinder_follow(struct live_unwinder *unwinder, const ring_views *rings);
void live_unwinder_clear(struct live_unwinder *unwinder);
