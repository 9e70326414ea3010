#include "span_pairs.h"

#include "timed_call.h"

#include <stdio.h>

/* A program that begins spans and never ends them must not make each end a long search. */
#define NESTING_MAX 64

struct open_span {
	const char *name;
	uint64_t start_ns;
};

/* The open spans of one thread, or the one asynchronous span of one name and id. */
struct span_stack {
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

static struct span_stack *stack_of(struct span_pairs *pairs, const struct event *event,
				   bool is_async)
{
	const struct definition *definition = event->app.definition;
	uint64_t key = definition->ring_id ^ event->tid;
	if (is_async)
		key = hash_bytes(
			hash_bytes(definition->ring_id, &event->app.values->bits, sizeof(uint64_t)),
			definition->name, strlen(definition->name));
	struct span_stack empty = {.pid = event->app.program->facts.pid,
				   .tid = is_async ? ID_UNKNOWN : event->tid};
	uint32_t index = idmap_intern(&pairs->stack_by_key, key, &pairs->stacks, empty);
	return vec_at(&pairs->stacks, index);
}

/* NULL if memory ran out. */
static const char *lasting_name(struct span_pairs *pairs, const struct event *event)
{
	while (pairs->names.count <= event->name_id)
		if (!vec_push(&pairs->names, NULL))
			return NULL;
	char **name = &pairs->names.items[event->name_id];
	return *name = *name ?: strdup(event->app.definition->name);
}

static void remove_at(struct span_stack *stack, size_t at)
{
	memmove(&stack->open.items[at], &stack->open.items[at + 1],
		(--stack->open.count - at) * sizeof(*stack->open.items));
}

bool span_pairs_add(struct span_pairs *pairs, const struct event *event)
{
	const struct definition *definition = event->app.definition;
	enum app_kind kind = shape_kind(definition->shape);
	bool is_async = kind == APP_ASYNC_BEGIN || kind == APP_ASYNC_END;
	struct stall span = {.kind = LATENCY_SPAN,
			     .pid = event->app.program->facts.pid,
			     .tid = event->tid,
			     .is_async = is_async};
	struct timed_call call =
		event_is_timed_call(event) ? timed_call_of(event) : (struct timed_call){0};
	if (call.has_returned) {
		span.is_async = call.has_moved;
		span.start_ns = call.begin_ns;
		span.duration_ns = event->time_ns - call.begin_ns;
		report(pairs, span, definition->name);
	}
	/* Threads whose ids are not known cannot be told apart. */
	if (event->cpu != ID_UNKNOWN || !shape_is_span(definition->shape) ||
	    (is_async ? !shape_fields(definition->shape) : event->tid == ID_UNKNOWN))
		return true;
	struct span_stack *stack = stack_of(pairs, event, is_async);
	if (!stack)
		return false;
	stack->last_ns = event->time_ns;
	stack->program_runs = event->app.program->facts.fate == PROGRAM_RUNNING;
	if (kind == APP_BEGIN || kind == APP_ASYNC_BEGIN) {
		if (stack->open.count == NESTING_MAX)
			remove_at(stack, 0);
		struct open_span open = {.name = lasting_name(pairs, event),
					 .start_ns = event->time_ns};
		return open.name && vec_push(&stack->open, open);
	}
	for (size_t at = stack->open.count; at-- > 0;) {
		if (strcmp(stack->open.items[at].name, definition->name) != 0)
			continue;
		span.start_ns = stack->open.items[at].start_ns;
		span.duration_ns = event->time_ns - LESSER(span.start_ns, event->time_ns);
		remove_at(stack, at);
		report(pairs, span, definition->name);
		break;
	}
	return true;
}

void span_pairs_finish(struct span_pairs *pairs, const struct state *state, uint64_t end_ns)
{
	vec_each(stack, &pairs->stacks) {
		/* An asynchronous span's end may have been another thread's, and overwritten. */
		const struct thread *thread =
			stack->tid == ID_UNKNOWN ? NULL
						 : state_thread(state, stack->tid, stack->last_ns);
		/* A program that has ended while its thread goes on has called exec. */
		if (!thread || thread->pid != stack->pid ||
		    (!stack->program_runs && !thread->exit_ns))
			continue;
		uint64_t until_ns = LESSER(thread->ended_ns, end_ns);
		struct stall span = {.kind = LATENCY_SPAN,
				     .pid = stack->pid,
				     .tid = stack->tid,
				     .is_open = true};
		vec_each(open, &stack->open) {
			span.start_ns = open->start_ns;
			span.duration_ns = until_ns - open->start_ns;
			if (open->start_ns < until_ns)
				report(pairs, span, open->name);
		}
	}
}

void span_pairs_clear(struct span_pairs *pairs)
{
	vec_each(stack, &pairs->stacks)
		vec_clear(&stack->open);
	vec_clear(&pairs->stacks);
	vec_each(name, &pairs->names)
		free(*name);
	vec_clear(&pairs->names);
	idmap_clear(&pairs->stack_by_key);
}
