/*
 * What every latency program shares. Each occurrence counts in its CPU's histogram. A longer one
 * becomes a report, which goes into the CPU's tables, perhaps into the ring, and perhaps triggers.
 */
#pragma once

#include "breaches.bpf.h"
#include "delays.bpf.h"
#include "profile_tables.bpf.h"
#include "report.bpf.h"
#include "shared_ring.bpf.h"
#include "task_slots.bpf.h"

DEFINE_RING(latency);

SUBPROGRAM int page_put_frames(struct page *page, __u64 at, const struct report_frames *frames,
			       __u64 count)
{
	if (!page || !frames)
		return 0;
	for (__u64 i = 0; i < REPORT_FRAMES && i < count; i++) {
		__u64 to = at + i * sizeof(__u64);
		barrier_var(to);
		if (to > SHARED_PAGE_BYTES - sizeof(__u64))
			break;
		*(__u64 *)(page->data + to) = frames->addresses[i];
	}
	return 0;
}

SUBPROGRAM __u64 report_attempt(const struct report *report)
{
	const __u64 *frames = report ? report_frames(report) : NULL;
	if (!frames)
		return 0;
	struct record {
		struct sized_record header;
		struct occurrence what;
	};
	__u64 count = report->who.what.kernel_frames;
	__u32 bytes = sizeof(struct record) + count * sizeof(__u64);
	struct ring_attempt attempt = {.writer = RING(latency)};
	struct record *record = ring_attempt_begin(&attempt, bytes, sizeof(*record));
	if (!record)
		return 0;
	record->header = (struct sized_record){
		.head = record_head(TAG_SIZED, attempt.writer.delta_ns),
		.type = OCCURRENCE_RECORD,
		.bytes = bytes,
	};
	record->what = report->who.what;
	record->what.lag_ns = attempt.now_ns > report->end_ns ? attempt.now_ns - report->end_ns : 0;
	page_put_frames(attempt.writer.page, attempt.writer.used_bytes + sizeof(*record),
			(const struct report_frames *)frames, count);
	return ring_attempt_commit(&attempt, bytes);
}

SUBPROGRAM int report_write(const struct report *report)
{
	RING_RETRY(latency, report_attempt(report));
	return 0;
}

static __always_inline void report_finish(struct report *report, enum latency_kind kind)
{
	if (kind_is(kind, KIND_HAS_PROFILE) && report->rows[0])
		table_fill(report, report->rows[0] - 1);
	if (kind_is(kind, KIND_HAS_PROFILE) && report->rows[1])
		table_fill(report, report->rows[1] - 1);
	const struct occurrence *what = &report->who.what;
	if (kind_is(kind, KIND_HAS_PROFILE) &&
	    (kind_is(kind, KIND_OF_MACHINE) || report_is_in_scope(report)))
		note_delay(kind, (__u64)what->pid << 32 | what->tid, report->end_ns,
			   what->duration_ns);
	int breaches = report_breaches(report, kind);
	/* First, so that the snapshot has it. A span has records of its own. */
	if (!report->is_left_out && (report->in_ring || (breaches && kind != LATENCY_SPAN)))
		report_write(report);
	if (breaches && kind == LATENCY_LOCK)
		queue_breach(&lb_lock_breaches, report, 0);
	else if (breaches)
		report_trigger(report, kind_is(kind, KIND_OF_MACHINE));
}
