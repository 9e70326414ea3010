#include "live_unwinding.h"

#include "clocks.h"
#include "live_unwinder.h"
#include "memory_cap.h"
#include "source.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#define LOG_MIN_PAGES 8
#define WAITS_MAX_PAGES 512
#define BUSY_PERIOD_NS (60 * NS_PER_MS)
#define QUIET_PERIOD_NS (120 * NS_PER_MS)
/* With its script's frames. */
#define COPY_MAX_PAGES 6
/* The files may be any user's, and libelf and libdw trust the sizes in them. */
#define WORKER_MAX_BYTES (192 * MIB)
#define AWAIT_MAX_NS (500 * NS_PER_MS)
#define STUCK_NS (5 * NS_PER_S)
#define STUCK_AWAIT_MAX_NS (100 * NS_PER_MS)

struct live_unwinding {
	const struct source_setup *setup;
	struct worker_ring *runs, *waits;
	int wake_fd;
	/* Shared with the workers. The second is 0 until one has started. */
	struct progress {
		uint64_t asked_ns, done_ns;
		uint32_t pid;
	} * progress;
};

static void take_memory(struct budget *budget)
{
	if (!budget->wait_stack_pages)
		return;
	uint32_t pages = GREATER(budget->pages / 32, LOG_MIN_PAGES);
	budget->pages_per_cpu[STREAM_UNWOUND] = budget->pages_per_cpu[STREAM_UNWOUND] ?: pages;
	budget->unwound_wait_pages =
		LESSER(pages, WAITS_MAX_PAGES / budget->cpu_count + 1) * budget->cpu_count;
}

static void close_source(void *context)
{
	struct live_unwinding *source = context;
	worker_ring_free(source->runs);
	worker_ring_free(source->waits);
	close_fd(&source->wake_fd);
	if (source->progress != MAP_FAILED)
		munmap(source->progress, sizeof(*source->progress));
	free(source);
}

static int open_source(struct source_setup *setup, void **ret, struct error *err)
{
	const struct budget *budget = setup->budget;
	if (!setup->wait_ring || !setup->latency->settings.takes_user_stacks)
		return 0;
	struct live_unwinding *source = malloc(sizeof(*source));
	if (!source)
		return fail_memory(err);
	*source = (struct live_unwinding){
		.setup = setup,
		.runs = worker_ring_new(STREAM_UNWOUND,
					budget->pages_per_cpu[STREAM_UNWOUND] * budget->cpu_count),
		.waits = worker_ring_new(STREAM_UNWOUND, budget->unwound_wait_pages),
		.wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		.progress = mmap(NULL, sizeof(*source->progress), PROT_READ | PROT_WRITE,
				 MAP_SHARED | MAP_ANONYMOUS, -1, 0)};
	if (!source->runs || !source->waits || source->wake_fd < 0 ||
	    source->progress == MAP_FAILED) {
		close_source(source);
		return fail_memory(err);
	}
	*ret = setup->live_unwinding = source;
	return 0;
}

static bool list_rings(const void *context, ring_views *views, struct summary *summary)
{
	(void)summary;
	const struct live_unwinding *source = context;
	return vec_push(views, worker_ring_view(source->runs)) &&
	       vec_push(views, worker_ring_view(source->waits));
}

static void wake_worker(const void *context)
{
	const struct live_unwinding *source = context;
	__atomic_store_n(&source->progress->asked_ns, monotonic_ns(), __ATOMIC_RELAXED);
	eventfd_write(source->wake_fd, 1);
}

static int await_worker(const void *context, uint64_t until_ns, struct error *err)
{
	(void)until_ns;
	const struct progress *progress = ((const struct live_unwinding *)context)->progress;
	uint64_t asked_ns = __atomic_load_n(&progress->asked_ns, __ATOMIC_RELAXED), done_ns;
	/* Pairs with the store in live_unwinding_run(). */
	while ((done_ns = __atomic_load_n(&progress->done_ns, __ATOMIC_ACQUIRE)) &&
	       done_ns < asked_ns) {
		bool is_stuck = done_ns + STUCK_NS < asked_ns;
		if (monotonic_ns() > asked_ns + (is_stuck ? STUCK_AWAIT_MAX_NS : AWAIT_MAX_NS))
			return is_stuck
				       ? fail(err, -ETIMEDOUT,
					      "stacks lack the names of Python, Java and JavaScript, and samples "
					      "their callers, since lookback-unwind has been stuck for %s",
					      duration_text(asked_ns - done_ns).text)
				       : 0;
		nanosleep(&(struct timespec){.tv_nsec = NS_PER_MS / 4}, NULL);
	}
	return 0;
}

static bool offer_kept_files(const void *context, struct contents *contents, bool with_history)
{
	(void)with_history;
	const struct live_unwinding *source = context;
	contents->symbols.keeping_pid = __atomic_load_n(&source->progress->pid, __ATOMIC_RELAXED);
	return true;
}

const struct source_type live_unwinding_source = {
	.events = "names of runtimes' code",
	.take_memory = take_memory,
	.open = open_source,
	.close = close_source,
	.rings = list_rings,
	.settle = wake_worker,
	.await = await_worker,
	.gather = offer_kept_files,
};

int live_unwinding_fd(const struct live_unwinding *source)
{
	return source ? source->wake_fd : -1;
}

/* False if the worker must be started anew, to see the ring of a CPU that has come online. */
static bool list_copies(const struct source_setup *setup, ring_views *views)
{
	const struct bpf_rings *all[] = {setup->latency->run_stacks, setup->sample_copies};
	views->count = 0;
	for (size_t i = 0; i < ARRAY_SIZE(all); i++)
		if (all[i] &&
		    (!bpf_rings_are_mapped(all[i]) || !bpf_rings_view(all[i], views, NULL)))
			return false;
	return vec_push(views, worker_ring_view(setup->wait_ring));
}

/* In this time, samples fill no more than two thirds of their ring. */
static uint64_t longest_period_ns(const struct source_setup *setup)
{
	uint32_t copies = setup->budget->sample_copy_pages / COPY_MAX_PAGES;
	return setup->sample_hz && copies ? NS_PER_S * copies / setup->sample_hz * 2 / 3
					  : UINT64_MAX;
}

int live_unwinding_run(const struct live_unwinding *source, int fd)
{
	const struct source_setup *setup = source->setup;
	memory_cap(WORKER_MAX_BYTES);
	__atomic_store_n(&source->progress->pid, (uint32_t)getpid(), __ATOMIC_RELAXED);
	AUTO_VALUE(live_unwinder_clear) struct live_unwinder unwinder;
	live_unwinder_open(&unwinder, setup->latency, source->runs, source->waits);
	AUTO_VEC ring_views views = {0};
	struct pollfd polled[] = {{.fd = fd, .events = POLLRDHUP}, {source->wake_fd, POLLIN}};
	while (!polled[0].revents) {
		if (polled[1].revents)
			eventfd_read(source->wake_fd, &(eventfd_t){0});
		uint64_t began_ns = monotonic_ns();
		size_t count_before = unwinder.unwound_count;
		if (!list_copies(setup, &views))
			break;
		live_unwinder_follow(&unwinder, &views);
		__atomic_store_n(&source->progress->done_ns, began_ns, __ATOMIC_RELEASE);
		uint64_t period_ns =
			unwinder.unwound_count > count_before ? BUSY_PERIOD_NS : QUIET_PERIOD_NS;
		struct timespec timeout = ns_timespec(LESSER(period_ns, longest_period_ns(setup)));
		ppoll(polled, ARRAY_SIZE(polled), &timeout, NULL);
	}
	__atomic_store_n(&source->progress->done_ns, 0, __ATOMIC_RELEASE);
	return 0;
}
