/* Notes every long occurrence in a few bytes, in a ring of its own that outlasts all the others. */
#pragma once

#include "report.bpf.h"
#include "shared_ring.bpf.h"

DEFINE_RING(delays);

SUBPROGRAM __u64 delay_attempt(__u32 kind, __u64 ids, __u64 end_ns, __u64 ns)
{
	struct record {
		struct sized_record header;
		struct delay delay;
	};
	struct ring_attempt attempt = {.writer = RING(delays)};
	struct record *record = ring_attempt_begin(&attempt, sizeof(*record), sizeof(*record));
	if (!record)
		return 0;
	record->header = (struct sized_record){
		.head = record_head(TAG_SIZED, attempt.writer.delta_ns),
		.type = DELAY_RECORD,
		.bytes = sizeof(*record),
	};
	record->delay = (struct delay){.start_ns = end_ns - ns,
				       .duration_ns = ns,
				       .pid = ids >> 32,
				       .tid = ids,
				       .kind = kind};
	return ring_attempt_commit(&attempt, sizeof(*record));
}

SUBPROGRAM int delay_write(__u32 kind, __u64 ids, __u64 end_ns, __u64 ns)
{
	RING_RETRY(delays, delay_attempt(kind, ids, end_ns, ns));
	return 0;
}

/* `ids` has the pid in its upper half. */
static __always_inline void note_delay(enum latency_kind kind, __u64 ids, __u64 end_ns, __u64 ns)
{
	if (unlikely(ns >= DELAY_FLOOR_NS))
		delay_write(kind, ids, end_ns, ns);
}
