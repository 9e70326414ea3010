#include "app_spans.h"

#include "app_folder.h"
#include "clocks.h"
#include "fileio.h"

#include <sys/file.h>

#define PRUNE_INTERVAL_NS (2 * NS_PER_S)

void watched_rings_add(struct watched_rings *watched, int folder_fd, uint64_t ring_id, uint32_t pid,
		       uint32_t uid)
{
	/* A program greets again whenever the thresholds change. */
	vec_each(known, &watched->rings)
		if (known->id == ring_id && known->uid == uid)
			return;
	AUTO_CLOSE int fd = watched->rings.count < WATCHED_RINGS_MAX
				    ? app_folder_open_owned(folder_fd, ring_id, uid)
				    : -1;
	if (fd >= 0 &&
	    vec_push(&watched->rings,
		     (struct watched_ring){.fd = fd, .pid = pid, .uid = uid, .id = ring_id}))
		take_fd(&fd);
}

static bool is_running(const struct watched_ring *ring)
{
	return flock(ring->fd, LOCK_EX | LOCK_NB) < 0 || flock(ring->fd, LOCK_UN) < 0;
}

static void prune(struct watched_rings *watched)
{
	size_t kept = 0;
	vec_each(ring, &watched->rings) {
		if (is_running(ring))
			watched->rings.items[kept++] = *ring;
		else
			close_fd(&ring->fd);
	}
	watched->rings.count = kept;
}

struct round {
	const struct watched_ring *ring;
	uint64_t now_ns, least_ns;
	open_span_visitor visit;
	void *context;
};

static void offer(const struct round *round, uint32_t tid, uint64_t span_id, uint64_t start_ns)
{
	if (!start_ns || start_ns > round->now_ns || round->now_ns - start_ns < round->least_ns ||
	    span_id > UINT16_MAX || !is_running(round->ring))
		return;
	struct stall stall = {.kind = LATENCY_SPAN,
			      .pid = round->ring->pid,
			      .tid = tid,
			      .start_ns = start_ns,
			      .duration_ns = round->now_ns - start_ns,
			      .is_open = true};
	read_at(round->ring->fd, stall.name, sizeof(stall.name) - 1,
		offsetof(struct app_ring_file, definitions) + span_id * 4 +
			sizeof(struct app_definition));
	round->visit(round->context, &stall, round->ring->uid);
}

static void visit_ring(const struct round *round)
{
	static struct app_control control;
	const size_t bytes = sizeof(control.stacks) + sizeof(control.async),
		     offset = offsetof(struct app_control, stacks);
	if (read_at(round->ring->fd, (uint8_t *)&control + offset, bytes, offset) != (ssize_t)bytes)
		return;
	for (size_t i = 0; i < SPAN_STACK_PAGES * SPAN_STACKS_PER_PAGE; i++) {
		const struct app_span_stack *stack =
			&control.stacks[i / SPAN_STACKS_PER_PAGE].items[i % SPAN_STACKS_PER_PAGE];
		for (uint32_t depth = 0;
		     stack->tid && depth < LESSER(stack->depth, SPAN_STACK_DEPTH); depth++)
			offer(round, stack->tid, stack->spans[depth].span_id,
			      stack->spans[depth].start_ns);
	}
	for (size_t i = 0; i < ASYNC_SPAN_PAGES * ASYNC_SPANS_PER_PAGE; i++) {
		const struct app_async_span *span =
			&control.async[i / ASYNC_SPANS_PER_PAGE].items[i % ASYNC_SPANS_PER_PAGE];
		/* The thread that began it may be long gone, and need not be the one to end it. */
		if (span->span_id)
			offer(round, ID_UNKNOWN, span->span_id, span->start_ns);
	}
}

void watched_rings_visit(struct watched_rings *watched, uint64_t least_ns, open_span_visitor visit,
			 void *context)
{
	struct round round = {
		.now_ns = monotonic_ns(), .least_ns = least_ns, .visit = visit, .context = context};
	if (round.now_ns - watched->pruned_ns >= PRUNE_INTERVAL_NS) {
		watched->pruned_ns = round.now_ns;
		prune(watched);
	}
	vec_each(ring, &watched->rings) {
		round.ring = ring;
		visit_ring(&round);
	}
}
