/* What a recorder says about itself: in a snapshot, and in answer to `lookback status`. */
#pragma once

#include "ring.h"
#include "rules.h"
#include "vec.h"

#define SUMMARY_NOTICES_MAX 16
#define SKIPPED_PROGRAMS_MAX 24

struct stream_summary {
	uint64_t rings; /* 0 if the stream is not recorded */
	uint64_t capacity_bytes, ring_bytes;
	uint64_t events, overwritten, lost;
	uint64_t complete_from_ns;
};

/* Runs of the recorder's BPF programs that the kernel skipped. */
struct skipped_runs {
	bool is_known;
	uint64_t total;
	/* The programs that have any, as far as they fit. */
	struct skipped_program {
		char name[32];
		uint64_t runs;
	} programs[SKIPPED_PROGRAMS_MAX];
	size_t program_count;
};

/* Text is borrowed, and NULL when not known. */
struct summary {
	const char *reason, *trigger;
	const char *hostname, *boot_id, *kernel, *machine, *version, *scope;
	uint64_t started_ns, end_ns, end_wall_ns;
	uint64_t complete_from_ns;
	uint64_t
		condensed_from_ns; /* if not 0, saved segments reach back from there to this time */
	uint64_t sample_hz, triggers_suppressed;
	uint64_t machine_page_bytes;
	uint64_t run_id;       /* the same in every file of one recorder */
	uint64_t segment;      /* its place among the run's segments, from 1; 0 for a snapshot */
	uint64_t unfinished;   /* 1 until its writer has closed it */
	uint64_t unprivileged; /* 1 if the recorder lacked the privileges for kernel events */
	uint64_t streamed;     /* a bit for each stream that has events which go to segments */
	uint64_t squeezed_until_ns;	 /* of a boot; see BOOT_SQUEEZE */
	const char *slab_objects_before; /* a boot's first event, as an estimate in decimal */
	const char *recovered; /* from what kind of source; NULL if its own recorder saved it */
	struct slow_rules rules;
	bool has_stall;
	struct stall stall; /* that which triggered the snapshot */
	struct stream_summary streams[STREAM_END];
	struct skipped_runs skipped;
	/* What could not be recorded, and why. */
	const char *notices[SUMMARY_NOTICES_MAX];
	size_t notice_count;
};

/* Appends to a list of pairs. */
void summary_encode(const struct summary *summary, struct bytes *pairs);
/* The result borrows from `pairs`. */
struct summary summary_decode(const struct bytes *pairs);
/* All streams together. */
struct stream_summary summary_total(const struct summary *summary);
/* Borrows the text. Past the limit it does nothing. */
void summary_add_notice(struct summary *summary, const char *text);
/* Counts one ring, and what was found in it. */
void summary_add_ring(struct summary *summary, const struct ring_view *ring,
		      const struct ring_copy *found);
void summary_add_skipped(struct summary *summary, const char *program, uint64_t runs);

/* These use the keys "stall.*". */
void stall_encode(const struct stall *stall, struct bytes *pairs);
bool stall_decode(const struct bytes *pairs, struct stall *ret);

/* How far back a stream, or their total, is complete. */
static inline uint64_t summary_history_ns(const struct summary *summary,
					  const struct stream_summary *stream)
{
	return stream->rings && stream->complete_from_ns < summary->end_ns
		       ? summary->end_ns - stream->complete_from_ns
		       : 0;
}

/* The size of the machine's own pages. Files that do not give it are from one with our size. */
static inline uint64_t summary_page_bytes(const struct summary *summary)
{
	uint64_t bytes = summary->machine_page_bytes;
	return bytes > PAGE_BYTES && bytes <= PAGE_BYTES * 16ULL && !(bytes & (bytes - 1))
		       ? bytes
		       : PAGE_BYTES;
}

/* Past this, a recovered snapshot has the switches of only some CPUs, if any. */
static inline uint64_t summary_switches_until_ns(const struct summary *summary)
{
	return summary->recovered && summary->end_ns ? summary->end_ns : UINT64_MAX;
}

#define RECOVERED_TRIGGER "recovered"
#define BOOT_TRIGGER "boot"

/* Whether it holds what the kernel captured before the recorder started. */
static inline bool summary_is_boot(const struct summary *summary)
{
	return summary->trigger && strcmp(summary->trigger, BOOT_TRIGGER) == 0;
}

/*
 * Tracing begins while the monotonic clock still stands at 0. A boot's first times are fitted in by
 * making them run this many times slower.
 */
#define BOOT_SQUEEZE 16

/* How long it really was from one time to a later one. */
static inline uint64_t summary_elapsed_ns(const struct summary *summary, uint64_t from_ns,
					  uint64_t to_ns)
{
	uint64_t until_ns = to_ns < summary->squeezed_until_ns ? to_ns : summary->squeezed_until_ns;
	return to_ns - from_ns +
	       (from_ns < until_ns ? (until_ns - from_ns) * (BOOT_SQUEEZE - 1) : 0);
}

/* Before this, the file lacks some CPU's switches. 0 if it has all that there were. */
static inline uint64_t summary_switches_from_ns(const struct summary *summary)
{
	const struct stream_summary *stream = &summary->streams[STREAM_SCHED];
	/* A recovered one may have a hole before what the persistent buffer kept. */
	bool is_cut = stream->overwritten ||
		      (summary->recovered && stream->complete_from_ns > summary->started_ns);
	return is_cut ? stream->complete_from_ns : 0;
}
