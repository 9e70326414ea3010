#include "span_pairs.h"

#include <stdio.h>

/* A program that begins spans and never ends them must not make each end a long search. */
#define LANE_DEPTH_MAX 64

struct open_span {
	const char *name;
	uint64_t start_ns;
};

/* The open spans of one thread, or the one asynchronous span of one name and id. */
struct span_lane {
	uint32_t pid, tid;
	uint64_t last_ns;
	bool program_runs;
	VEC(struct open_span) open;
};

static void report(const struct span_pairs *pairs, struct stall span, const char *name)
{
	if (span.duration_ns < pairs->least_ns)
		return;
	snprintf(span.name, sizeof(span.name), "%s", name + strnlen(name, strlen("app:")));
	pairs->found(pairs->context, &span);
}

static struct span_lane *lane_of(struct span_pairs *pairs, const struct event *event, bool is_async)
{
	const struct definition *definition = event->app.definition;
	uint64_t key = definition->ring_id ^ event->tid;
	if (is_async)
		key = hash_bytes(
			hash_bytes(definition->ring_id, &event->app.values->bits, sizeof(uint64_t)),
			definition->name, strlen(definition->name));
	uint32_t index = idmap_get(&pairs->lane_by_key, key);
	if (index == NO_INDEX) {
		index = (uint32_t)pairs->lanes.count;
		if (!vec_push(&pairs->lanes,
			      (struct span_lane){event->app.program->facts.pid,
						 is_async ? ID_UNKNOWN : event->tid}) ||
		    !idmap_put(&pairs->lane_by_key, key, index))
			return NULL;
	}
	return vec_at(&pairs->lanes, index);
}

static void remove_at(struct span_lane *lane, size_t at)
{
	memmove(&lane->open.items[at], &lane->open.items[at + 1],
		(--lane->open.count - at) * sizeof(*lane->open.items));
}

bool span_pairs_add(struct span_pairs *pairs, const struct event *event)
{
	const struct definition *definition = event->app.definition;
	enum app_kind kind = shape_kind(definition->shape);
	bool is_async = kind == APP_ASYNC_BEGIN || kind == APP_ASYNC_END;
	struct stall span = {LATENCY_SPAN, event->app.program->facts.pid, event->tid,
			     .is_async = is_async};
	/* The kernel has timed it, and knows of calls that never returned. */
	if (event->cpu != ID_UNKNOWN && kind == APP_END && shape_fields(definition->shape)) {
		span.duration_ns = LESSER(event->app.values->bits, event->time_ns);
		span.start_ns = event->time_ns - span.duration_ns;
		report(pairs, span, definition->name);
	}
	/* Threads whose ids are not known cannot be told apart. */
	if (event->cpu != ID_UNKNOWN || !shape_is_span(definition->shape) ||
	    (is_async ? !shape_fields(definition->shape) : event->tid == ID_UNKNOWN))
		return true;
	struct span_lane *lane = lane_of(pairs, event, is_async);
	if (!lane)
		return false;
	lane->last_ns = event->time_ns;
	lane->program_runs = event->app.program->facts.fate == PROGRAM_RUNNING;
	if (kind == APP_BEGIN || kind == APP_ASYNC_BEGIN) {
		if (lane->open.count == LANE_DEPTH_MAX)
			remove_at(lane, 0);
		return vec_push(&lane->open, (struct open_span){definition->name, event->time_ns});
	}
	for (size_t at = lane->open.count; at-- > 0;) {
		if (strcmp(lane->open.items[at].name, definition->name) != 0)
			continue;
		span.start_ns = lane->open.items[at].start_ns;
		span.duration_ns = event->time_ns - LESSER(span.start_ns, event->time_ns);
		remove_at(lane, at);
		report(pairs, span, definition->name);
		break;
	}
	return true;
}

void span_pairs_finish(struct span_pairs *pairs, const struct state *state, uint64_t end_ns)
{
	vec_each(lane, &pairs->lanes) {
		/* An asynchronous span's end may have been another thread's, and overwritten. */
		const struct thread *thread =
			lane->tid == ID_UNKNOWN ? NULL
						: state_thread(state, lane->tid, lane->last_ns);
		/* A program that has ended while its thread goes on has called exec. */
		if (!thread || thread->pid != lane->pid ||
		    (!lane->program_runs && !thread->exit_ns))
			continue;
		uint64_t until_ns = LESSER(thread->ended_ns, end_ns);
		vec_each(open, &lane->open)
			if (open->start_ns < until_ns)
				report(pairs,
				       (struct stall){LATENCY_SPAN, lane->pid, lane->tid,
						      open->start_ns, until_ns - open->start_ns,
						      true},
				       open->name);
	}
}

void span_pairs_clear(struct span_pairs *pairs)
{
	vec_each(lane, &pairs->lanes)
		vec_clear(&lane->open);
	vec_clear(&pairs->lanes);
	idmap_clear(&pairs->lane_by_key);
}
