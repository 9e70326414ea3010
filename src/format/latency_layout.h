/* The records of the streams `latency` and `spans`. BPF programs include this too. */
#pragma once

#include "page_layout.h"

enum latency_kind {
	LATENCY_RUNQ,
	LATENCY_BLOCKED,
	LATENCY_IO,
	LATENCY_IRQ,
	LATENCY_SOFTIRQ,
	LATENCY_LOCK,
	LATENCY_RECLAIM,
	LATENCY_IRQOFF,
	LATENCY_PREEMPTOFF,
	LATENCY_SPAN,
	PROFILE_COUNT,
	/* These have no profile. They are in the ring for the sake of `explain`. */
	LATENCY_SLEEP = PROFILE_COUNT, /* a long interruptible sleep has ended */
	LATENCY_WAKEUP,		       /* an interrupt has ended a long wait */
	LATENCY_PAUSE,		       /* a virtual CPU did not run */
	LATENCY_CRASH,
	LATENCY_KIND_END,
};

#define KIND_BIT(kind) (1U << (kind))

/* A wake-up can overtake the switch that it undoes, by about this much. */
#define EARLY_WAKEUP_MAX_NS 200000

/* Bucket N counts durations from 2^N ns, and the first and the last all beyond them. */
#define HISTOGRAM_BUCKETS 37

#define OCCURRENCE_RECORD 1
#define OCCURRENCE_NAME_BYTES 32
#define OCCURRENCE_IN_SCOPE 1U
#define OCCURRENCE_IS_OURS 4U	/* the recorder's, or a worker's */
#define OCCURRENCE_SIGNALLED 8U /* a sleep that a signal ended */
#define OCCURRENCE_IS_SUM 2U	/* of short ones, since its thread's last sum */

/* Followed by frames, as a sample is. */
struct occurrence {
	__u64 duration_ns;
	__u64 key; /* what it is depends on the kind; see docs/format.md */
	__u32 pid, tid;
	__u8 kind, flags, kernel_frames, user_frames;
	__u32 lag_ns; /* from its end to its record's time */
	char name[OCCURRENCE_NAME_BYTES];
};

/* In the stream `spans`, this comes before the fields of a definition. */
struct span_caller {
	__u32 pid, tid;
};
