/* The records of the streams `latency`, `delays` and `spans`. BPF programs include this too. */
#pragma once

#include "page_layout.h"

/* A wake-up can overtake the switch that it undoes, by about this much. */
#define EARLY_WAKEUP_MAX_NS 200000

/* A wait that is shorter than this does not keep the one after it from resuming the one before. */
#define BRIEF_WAIT_NS 1000000

/* Bucket N counts durations from 2^N ns, and the first and the last all beyond them. */
#define HISTOGRAM_BUCKETS 37

#define OCCURRENCE_RECORD 1
#define OCCURRENCE_NAME_BYTES 32
#define OCCURRENCE_IN_SCOPE 1U
#define OCCURRENCE_IS_OURS 4U	/* the recorder's, or a worker's */
#define OCCURRENCE_SIGNALLED 8U /* a sleep that a signal ended */
#define OCCURRENCE_MAY_BE_HELD                                                              \
	16U		     /* of a trigger alone: its reply may prove to be a long poll's \
			      */
#define OCCURRENCE_IS_SUM 2U /* of short ones, since its thread's last sum */

/* In the key of a `retry`: only the holder's process is known, or with an id of 0 not even that. */
#define HOLDER_IS_PROCESS (1U << TID_BITS)

/* The key of a `throttle` holds a cgroup's CPU limit, and enough of its id to tell it from others.
 */
#define QUOTA_BITS 26
#define PERIOD_BITS 20

static inline __u64 pack_cpu_limit(__u64 cgroup_id, __u64 period_us, __u64 quota_us)
{
	return (cgroup_id << PERIOD_BITS | period_us) << QUOTA_BITS |
	       (quota_us >> QUOTA_BITS ? 0 : quota_us);
}

/* Followed by frames, as a sample is. */
/* Within the name of a reclaim, past its end: the 64-bit limit of the cgroup that forced it, or 0.
 */
#define RECLAIM_LIMIT_OFFSET 16

struct occurrence {
	__u64 duration_ns;
	__u64 key; /* what it is depends on the kind; see docs/format.md */
	__u32 pid, tid;
	__u8 kind; /* see kind_rows.h */
	__u8 flags, kernel_frames, user_frames;
	__u32 lag_ns; /* from its end to its record's time */
	char name[OCCURRENCE_NAME_BYTES];
};

/* The one record of STREAM_DELAYS. */
#define DELAY_RECORD 1
#define DELAY_FLOOR_NS 1000000

struct delay {
	__u64 start_ns, duration_ns;
	__u32 pid, tid;
	__u8 kind;
	__u8 kernel_frames, user_frames; /* none */
	__u8 reserved[5];
};

/* In the stream `spans`, this comes before the fields of a definition. */
struct span_caller {
	__u32 pid, tid;
};
