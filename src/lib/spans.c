#include "spans.h"

#include "definitions.h"
#include "process.h"
#include "recorder_link.h"
#include "span_tables.h"

/* A threshold for the name itself wins over one for any name. */
static uint64_t threshold_ns(const struct app_control *control, uint32_t name_hash)
{
	uint32_t count = LOAD(control->main.threshold_count);
	uint64_t found_ns = UINT64_MAX;
	for (uint32_t i = 0; i < count && i < APP_THRESHOLDS; i++) {
		const struct app_threshold *threshold = &control->main.thresholds[i];
		if (threshold->name_hash == name_hash)
			return threshold->ns;
		if (!threshold->name_hash)
			found_ns = threshold->ns;
	}
	return found_ns;
}

static void finish(struct app_control *control, uint16_t span_id, uint32_t tid, uint64_t start_ns,
		   uint64_t now_ns)
{
	/* Two threads' clocks may differ by a few nanoseconds. */
	uint64_t ns = now_ns > start_ns ? now_ns - start_ns : 0;
	struct app_histogram *histogram = find_histogram(control, span_id);
	if (histogram) {
		unsigned bucket = 63 - (unsigned)__builtin_clzll(ns | 1);
		ADD(histogram->buckets[bucket < HISTOGRAM_BUCKETS ? bucket : HISTOGRAM_BUCKETS - 1],
		    1);
		ADD(histogram->total_ns, ns);
		raise_max(histogram, ns, tid, now_ns);
	} else {
		ADD(control->main.spans_untracked, 1);
	}
	const struct app_definition *definition = definition_get(span_id);
	if (ns >= threshold_ns(control, definition->name_hash))
		link_trigger(
			(const char *)(definition + 1),
			&(struct slow_span){.tid = tid, .start_ns = start_ns, .duration_ns = ns});
}

static struct app_span_stack *claim_stack(struct app_control *control, uint32_t tid)
{
	for (uint32_t probe = 0; probe < PROBES_MAX; probe++) {
		struct app_span_stack *stack =
			ITEM(control->stacks, SPAN_STACKS_PER_PAGE, (tid + probe) % STACK_COUNT);
		if (!LOAD(stack->tid) && SWAP_IF(stack->tid, 0, tid))
			return stack;
	}
	return NULL;
}

/* Shows the thread's spans in the ring. Those from `changed` on are new. */
static void publish(struct thread_spans *spans, struct app_control *control, uint32_t tid,
		    uint32_t changed)
{
	uint32_t epoch = LOAD(process.epoch);
	if (spans->stack_epoch != epoch || !spans->stack) {
		spans->stack = spans->depth ? claim_stack(control, tid) : NULL;
		spans->stack_epoch = epoch;
		changed = 0;
	}
	struct app_span_stack *stack = spans->stack;
	if (!stack)
		return;
	uint32_t depth = spans->depth < SPAN_STACK_DEPTH ? spans->depth : SPAN_STACK_DEPTH;
	for (uint32_t i = changed; i < depth; i++)
		stack->spans[i] = (struct app_open_span){.start_ns = spans->start_ns[i],
							 .span_id = spans->span_ids[i]};
	/* Pairs with the recorder's load of the depth. */
	STORE(stack->depth, depth);
	if (!depth) {
		STORE(stack->tid, 0);
		spans->stack = NULL;
	}
}

static void begin(struct thread_spans *spans, struct app_control *control, uint16_t span_id,
		  uint64_t now_ns)
{
	if (spans->depth < THREAD_SPANS_MAX) {
		spans->span_ids[spans->depth] = span_id;
		spans->start_ns[spans->depth] = now_ns;
	} else {
		ADD(control->main.spans_untracked, 1);
	}
	spans->depth++;
}

/* Ends the innermost span of this name. Returns its place. */
static uint32_t end(struct thread_spans *spans, struct app_control *control, uint16_t span_id,
		    uint32_t tid, uint64_t now_ns)
{
	if (spans->depth > THREAD_SPANS_MAX)
		return --spans->depth;
	for (uint32_t at = spans->depth; at-- > 0;) {
		if (spans->span_ids[at] != span_id)
			continue;
		uint64_t start_ns = spans->start_ns[at];
		spans->depth--;
		for (uint32_t i = at; i < spans->depth; i++) {
			spans->span_ids[i] = spans->span_ids[i + 1];
			spans->start_ns[i] = spans->start_ns[i + 1];
		}
		finish(control, span_id, tid, start_ns, now_ns);
		return at;
	}
	return spans->depth;
}

static void end_async(struct app_control *control, uint16_t span_id, uint32_t tid, uint64_t id,
		      uint64_t now_ns)
{
	for (uint32_t probe = 0; probe < PROBES_MAX; probe++) {
		struct app_async_span *slot = async_slot(control, span_id, id, probe);
		if (LOAD(slot->span_id) != span_id || slot->id != id)
			continue;
		uint64_t start_ns = slot->start_ns;
		if (SWAP_IF(slot->span_id, span_id, 0))
			finish(control, span_id, tid, start_ns, now_ns);
		return;
	}
}

void spans_note(struct thread_spans *spans, uint32_t tid, uint16_t id, uint64_t async_id,
		uint64_t now_ns)
{
	struct app_control *control = LOAD(process.ring)->control;
	const struct app_definition *definition = definition_get(id);
	uint16_t span_id = definition->span_id ? definition->span_id : id;
	switch (shape_kind(definition->shape)) {
	case APP_BEGIN:
		begin(spans, control, span_id, now_ns);
		publish(spans, control, tid, spans->depth - 1);
		break;
	case APP_END:
		publish(spans, control, tid, end(spans, control, span_id, tid, now_ns));
		break;
	case APP_ASYNC_BEGIN:
		begin_async(control, &(struct app_async_span){.span_id = span_id,
							      .tid = tid,
							      .id = async_id,
							      .start_ns = now_ns});
		break;
	default:
		end_async(control, span_id, tid, async_id, now_ns);
	}
}
