/* Marks the sources' rings at one moment, and counts what they hold. */
#include "capture.h"
#include "capture_inside.h"
#include "clocks.h"

#include <sys/resource.h>

#define MARK_TRIES_MAX 4

bool capture_rings(const struct capture *capture, unsigned choice, ring_views *views,
		   struct summary *summary)
{
	size_t kept = views->count;
	each_source(source, capture, rings)
		if ((choice & (source->type->await ? RINGS_FILLED_LATE : RINGS_FILLED_AT_ONCE)) &&
		    !source->type->rings(source->state, views, summary))
			return false;
	for (size_t i = kept; i < views->count; i++)
		if (views->items[i].stream < STREAM_END || (choice & RINGS_FOR_RECOVERY))
			views->items[kept++] = views->items[i];
	views->count = kept;
	return true;
}

static long preemptions(void)
{
	struct rusage usage = {0};
	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nivcsw;
}

/* If the recorder lost its CPU half way, some rings would end before the time that is given. */
static bool mark_rings(struct capture *capture, struct capture_view *view)
{
	for (int tries = 1;; tries++) {
		long before = preemptions();
		view->rings.count = 0;
		view->summary = capture_summary(capture);
		if (!capture_rings(capture, RINGS_FILLED_AT_ONCE, &view->rings, &view->summary))
			return false;
		view->summary.end_ns = monotonic_ns();
		view->summary.end_wall_ns = clock_ns(CLOCK_REALTIME);
		if (preemptions() == before || tries == MARK_TRIES_MAX)
			return true;
	}
}

static void count_skipped_runs(const struct capture *capture, struct summary *summary)
{
	summary->skipped.is_known = true;
	each_source(source, capture, count_skipped)
		source->type->count_skipped(source->state, summary);
	scope_count_skipped(capture->scope, summary);
	tracker_count_skipped(capture->tracker, summary);
}

int capture_view(struct capture *capture, struct capture_view *view, struct error *err)
{
	if (!mark_rings(capture, view))
		return fail_memory(err);
	count_skipped_runs(capture, &view->summary);
	uname(&capture->machine);
	capture_refresh(capture, false);

	const struct held_files *held = tracker_held_files(capture->tracker);
	view->state_identity = capture->state_identity;
	view->state = tracker_figures(capture->tracker);
	const struct shared_array *symbol_pages = &capture->facts.held[FACT_SYMBOLS];
	view->symbols =
		(struct symbol_sources){.kernel_pages = symbol_pages->data,
					.kernel_page_count = symbol_pages->bytes / PAGE_BYTES,
					.modules = &capture->symbols.modules,
					.held = held->files.items,
					.held_count = held->files.count};
	view->capture = capture;
	view->state_pages = tracker_pages(capture->tracker);
	view->cpu_count = capture->cpus.possible;
	view->overhead_bytes = view->state.capacity_bytes + view->state.buffer_bytes +
			       fact_store_bytes(&capture->facts);
	each_source(source, capture, kernel_bytes)
		view->overhead_bytes += source->type->kernel_bytes(source->state);
	return 0;
}

void capture_view_clear(struct capture_view *view)
{
	vec_clear(&view->rings);
}

uint64_t capture_view_measure(struct capture_view *view)
{
	uint64_t oldest_ns = view->summary.end_ns;
	capture_rings(view->capture, RINGS_FILLED_LATE, &view->rings, &view->summary);
	vec_each(ring, &view->rings) {
		uint64_t ring_oldest_ns;
		struct ring_copy found = ring_measure(ring, view->summary.end_ns, &ring_oldest_ns);
		summary_add_ring(&view->summary, ring, &found);
		if (ring_oldest_ns && !stream_is(ring->stream, STREAM_IS_PRIVATE))
			oldest_ns = LESSER(oldest_ns, ring_oldest_ns);
	}
	each_source(source, view->capture, measure) {
		uint64_t waiting_ns = source->type->measure(source->state, &view->summary);
		oldest_ns = LESSER(oldest_ns, waiting_ns);
	}
	return oldest_ns;
}
