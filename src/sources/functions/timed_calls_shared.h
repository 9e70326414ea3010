/* What the programs that time functions and their loaders both lay out in memory. */
#pragma once

#include "latency_shared.h"

#define OPEN_CALLS_MAX 32768
#define CALL_PLACES_MAX 16384
/* A probe lies at most this far past the return address that it stands for. */
#define RETURN_SITE_BYTES 64

enum call_record {
	CALL_BEGIN,
	CALL_END,
	CALL_END_MOVED, /* its thread may have done other work meanwhile */
	CALL_ABANDONED,
	CALL_MISSED,
	CALL_RECORDS,
};

/* The id of its definition. Those of the spans' beginnings and plain ends come first, in pairs. */
static inline __u32 call_record_type(__u32 span, enum call_record record)
{
	return record / 2 * 2 * FUNCTION_SPANS_MAX + span * 2 + record % 2 + 1;
}

/* What happens at one breakpoint. Each of the first four has a bit for each span. */
struct call_place {
	__u16 begins, ends, restarts;
	__u16 may_end_elsewhere; /* of those that begin */
	__u8 is_return_site, unwinds_goroutine;
};

/* A call is known by the stack pointer at its first instruction. */
struct call_key {
	__u32 pid, span;
	__u64 goroutine; /* 0 unless it is Go's, whose stacks move: */
	__u64 frame;	 /* then this is the distance from the stack's top, and else an address */
};

struct open_call {
	__u64 start_ns; /* 0 while it is being begun */
	__u64 return_address;
	__u32 tid;	   /* that began it */
	__u32 overdue_tid; /* in which it was found far past its threshold; 0 until then */
	__u8 restarts;	   /* it has jumped to its own start */
	__u8 end_shows;	   /* a probe was set at every place where it can end */
	__u8 reserved[6];
};

/* The start of Go's description of a goroutine. */
struct go_stack {
	__u64 low, high;
};

struct goroutine_key {
	__u64 pid, goroutine;
};

/* With a pid of 0, `address` is the distance from the entry's probe, and holds in every process. */
struct return_site {
	__u32 pid, span;
	__u64 address;
};

enum site_state { SITE_REQUESTED, SITE_PROBED };

/* What a look at the program has found out about an open call. */
enum call_outcome { CALL_IS_GONE, CALL_IS_LOST, CALL_IS_OVERDUE };

struct call_finding {
	struct call_key key;
	__u64 start_ns;
	__u32 outcome, tid;
};
