/* The events of -e and --on, which pass through ftrace's buffers or those of user_probes.h. */
#include "boot_buffer.h"
#include "clocks.h"
#include "slab_caches.h"
#include "source.h"

#include <sys/eventfd.h>

#define DRAIN_MAX_NS (30 * NS_PER_S)
#define DRAIN_POLL_US 500

static int open_source(struct source_setup *setup, void **ret, struct error *err)
{
	if (!setup->plan->traced.count)
		return 0;
	boot_buffer_hide_recorder(setup->boot, true);
	int r = tracing_start(setup->plan, setup, &setup->tracing, err);
	boot_buffer_hide_recorder(setup->boot, false);
	if (r == 0 && setup->tracing->has_code)
		tracker_follow_modules(setup->tracker);
	*ret = setup->tracing;
	return r;
}

static void close_source(void *tracing)
{
	tracing_free(tracing);
}

static int set_cpu(void *source, uint32_t cpu, bool online, struct error *err)
{
	struct trace_group *groups = ((struct tracing *)source)->groups;
	int r = 0;
	for (size_t kind = 0; online && r == 0 && kind < GROUP_COUNT; kind++)
		r = group_is_used(&groups[kind]) ? group_add_cpu(&groups[kind], cpu, err) : 0;
	return r;
}

static uint64_t as_events(const struct trace_group *group, uint64_t entries)
{
	return group->kind & GROUP_STACKS ? entries / ENTRIES_PER_STACKED_EVENT : entries;
}

/* Also adds to the summary what was lost on the way to the rings, and the kernel's memory. */
static bool list_rings(const void *source, ring_views *views, struct summary *summary)
{
	const struct tracing *tracing = source;
	struct stream_summary *stream =
		summary ? &summary->streams[STREAM_TRACE] : &(struct stream_summary){0};
	each_recorded_group(group, tracing) {
		for (uint32_t cpu = 0; cpu < tracing->cpu_count; cpu++) {
			if (!group->rings[cpu].data)
				continue;
			if (!vec_push(views, group_ring(group, cpu)))
				return false;
			stream->lost += group_totals(group, cpu)->head.lost +
					as_events(group, group_totals(group, cpu)->dropped);
			stream->capacity_bytes += (uint64_t)group->kernel_pages * PAGE_BYTES;
		}
	}
	return true;
}

/* Counts the events that are still in the kernel's buffers. */
static uint64_t measure(const void *source, struct summary *summary)
{
	const struct tracing *tracing = source;
	struct stream_summary *stream = &summary->streams[STREAM_TRACE];
	uint64_t oldest_ns = UINT64_MAX;
	each_recorded_group(group, tracing) {
		for (uint32_t cpu = 0; cpu < tracing->cpu_count; cpu++) {
			struct buffer_stats stats = {0};
			if (group->rings[cpu].data)
				tracefs_stats(group->instance.fd, cpu, &stats);
			if (!stats.entries)
				continue;
			oldest_ns = LESSER(oldest_ns, stats.oldest_ns);
			stream->events += as_events(group, stats.entries);
			stream->ring_bytes += stats.bytes;
			uint64_t overrun = stats.overrun -
					   LESSER(stats.overrun, group_totals(group, cpu)->overrun);
			if (!overrun || (group->kind & GROUP_STREAMS))
				continue;
			/* The next drain will drop what our ring has from before that. */
			struct ring_view ring = group_ring(group, cpu);
			struct ring_copy held =
				ring_measure(&ring, summary->end_ns, &(uint64_t){0});
			stream->events -= LESSER(stream->events, held.events);
			stream->overwritten += as_events(group, overrun) + held.events;
			stream->complete_from_ns =
				GREATER(stream->complete_from_ns, stats.oldest_ns);
		}
	}
	return oldest_ns;
}

static void count_skipped(const void *source, struct summary *summary)
{
	user_probes_count_skipped(&((const struct tracing *)source)->user_probes, summary);
}

static void describe(const void *source, struct bytes *records)
{
	const struct tracing *tracing = source;
	bytes_append(records, tracing->definitions.data, tracing->definitions.size);
}

static void ask(const void *source, uint64_t until_ns)
{
	const struct tracing *tracing = source;
	struct drain_control *control = tracing->control.data;
	/* The descriptor orders this store before the drainer's load. */
	__atomic_store_n(&control->wanted_ns, until_ns, __ATOMIC_RELAXED);
	eventfd_write(tracing->wake_fd, 1);
}

static int await(const void *source, uint64_t until_ns, struct error *err)
{
	const struct tracing *tracing = source;
	const struct drain_control *control = tracing->control.data;
	uint64_t deadline_ns = monotonic_ns() + DRAIN_MAX_NS;
	/* Pairs with the drainer's store, which follows its commits. */
	while (__atomic_load_n(&control->drained_ns, __ATOMIC_ACQUIRE) < until_ns) {
		if (monotonic_ns() > deadline_ns)
			return fail(
				err, -ETIME,
				"ftrace's latest events are missing: the worker that drains them did not answer");
		usleep(DRAIN_POLL_US);
	}
	return 0;
}

static bool gather(const void *tracing, struct contents *contents, bool with_history)
{
	if (with_history && tracing_definition(tracing, CACHE_ALLOC_EVENT))
		slab_caches_read(&contents->tables);
	return true;
}

const struct source_type ftrace_source = {
	.events = "ftrace events",
	.is_required = true,
	.open = open_source,
	.close = close_source,
	.set_cpu = set_cpu,
	.rings = list_rings,
	.measure = measure,
	.count_skipped = count_skipped,
	.describe = describe,
	.ask = ask,
	.await = await,
	.gather = gather,
};
