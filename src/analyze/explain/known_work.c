#include "known_work.h"

#include "code_site.h"
#include "stack_search.h"

static const struct cause_type cause_known_work = {
	.name = "running", .phrase = "{detail}", .is_own_work = true};

#define WORK(id, text, next)                                                       \
	{                                                                          \
		.name = id, .what = text, .advice = next, .cause = &cause_running, \
		.exact_cause = &cause_known_work                                   \
	}

const struct wait_reason yielding_work = WORK(
	"yield", "polling with sched_yield",
	"find out who was slow to provide what {function} polls for, and have it sleep until then");
static const struct wait_reason spinning_work =
	WORK("spin", "spinning on a lock",
	     "look at what else takes the spinlock in {function}, or make it a mutex");
static const struct wait_reason forking_work =
	WORK("fork", "copying its page tables for a fork",
	     "have {function} fork less often, or keep less memory in that process");
static const struct wait_reason faulting_work =
	WORK("faults", "taking page faults",
	     "have {function} reuse its memory, or map it in advance with MAP_POPULATE");

static const struct wait_reason collecting_work = {
	.name = "gc", .cause = &cause_running, .exact_cause = &cause_gc};

/* Python's collector has a mark, since its own functions are often stripped. */
static bool shows_collection(const struct stack *stack, const struct state *state,
			     const void *context)
{
	(void)context;
	struct frame_walk walk = frame_walk_from(stack, state, stack->kernel_frames);
	while (frame_next(&walk))
		if (starts_with_any(walk.frame.function,
				    ANY_OF(MARK_OF_COLLECTION, "runtime.gcAssistAlloc",
					   "runtime.gcBgMarkWorker", "runtime.gcDrain",
					   "runtime.gcStart", "runtime.gcMark", "runtime.GC",
					   "runtime.bgsweep", "runtime.sweepone",
					   "v8::internal::Heap::CollectGarbage",
					   "v8::internal::Heap::PerformGarbageCollection",
					   "v8::internal::IncrementalMarking::Step",
					   "v8::internal::ConcurrentMarking::Run",
					   "v8::internal::ScavengerCollector::",
					   "v8::internal::MarkCompactCollector::",
					   "v8::internal::Evacuator::", "v8::internal::Sweeper::")))
			return true;
	return false;
}

/* The first that fits counts. */
static const struct work {
	const char *const *user_functions, *const *kernel_functions;
	const struct wait_reason *reason;
} works[] = {
	{ANY_OF("sched_yield", "__sched_yield"), ANY_OF("sched_yield"), &yielding_work},
	{ANY_OF("pthread_spin_lock"), ANY_OF(NULL), &spinning_work},
	{ANY_OF(NULL), ANY_OF("dup_mmap", "copy_page_range"), &forking_work},
	{ANY_OF(NULL), ANY_OF("handle_mm_fault"), &faulting_work},
};

static bool shows_work(const struct stack *stack, const struct state *state, const void *context)
{
	const struct work *work = context;
	return has_user_function(stack, state, work->user_functions) ||
	       has_kernel_function(stack, state, work->kernel_functions);
}

const struct wait_reason *known_work(const struct evidence *evidence, uint32_t tid,
				     struct interval time)
{
	if (run_mostly_shows(evidence, tid, time, shows_collection, NULL))
		return &collecting_work;
	for (const struct work *work = works; work < works + ARRAY_SIZE(works); work++)
		if (run_mostly_shows(evidence, tid, time, shows_work, work))
			return work->reason;
	return NULL;
}
