/* Follows each thread's spans, and triggers on those that were slow. */
#pragma once

#include "common.h"

#define THREAD_SPANS_MAX 12

struct thread_spans {
	uint64_t start_ns[THREAD_SPANS_MAX];
	uint16_t span_ids[THREAD_SPANS_MAX];
	uint32_t depth;
	uint32_t stack_epoch;
	struct app_span_stack *stack;
};

void spans_note(struct thread_spans *spans, uint32_t tid, uint16_t id, uint64_t async_id,
		uint64_t now_ns) PRIVATE(spans_note);
