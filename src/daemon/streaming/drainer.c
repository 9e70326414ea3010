#include "drainer.h"

#include "clocks.h"
#include "packets.h"
#include "page_sender.h"
#include "probe_events.h"
#include "probe_hits.h"
#include "trace_scope.h"
#include "tracing.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/socket.h>

#define FLUSH_INTERVAL_NS NS_PER_S
/* Nothing says when a BPF ring fills, or when a full queue has room. */
#define RING_POLL_NS (20 * NS_PER_MS)
#define CGROUP_POLL_NS (100 * NS_PER_MS)
#define TRIGGER_PAUSE_NS (50 * NS_PER_MS)
/* Our own reads may cause events, so without a pause we would never run out of them. */
#define SLEEP_MIN_NS NS_PER_MS
/* An event's stacks follow it within this long. */
#define STACK_LAG_NS (5 * NS_PER_MS)
/* The recorder's commands, a snapshot's request and the hits of probes come before the readers. */
#define FIXED_POLL_FDS 3

/* Reads the buffer of one CPU in one group. */
struct cpu_reader {
	const struct trace_group *group;
	struct trace_pipe pipe;
	uint64_t drained_ns; /* it has had every event up to this time */
	bool is_ready;
};

struct drainer {
	const struct drainer_setup *setup;
	struct tracing *tracing; /* NULL if BPF rings alone are streamed */
	int fd;
	VEC(struct cpu_reader) readers;
	VEC(struct pollfd) polled;
	ring_views rings;
	uint64_t flush_ns; /* the next flush covers the events up to this time */
	uint64_t triggers_from_ns, cgroup_due_ns;
	struct page_sender sender;
	struct probe_hits hits;
	struct fired_event hits_fired;	       /* not reported yet */
	VEC(struct ring_writer *) hit_writers; /* by CPU and mode */
	size_t hit_batch_bytes;
};

static bool is_streamed(const struct cpu_reader *reader)
{
	return reader->group->kind & GROUP_STREAMS;
}

static bool is_trigger(const struct cpu_reader *reader)
{
	return reader->group->kind == GROUP_TRIGGERS;
}

static int open_readers(struct drainer *drainer)
{
	struct tracing *tracing = drainer->tracing;
	for (size_t kind = 0; tracing && kind < GROUP_COUNT; kind++) {
		const struct trace_group *group = &tracing->groups[kind];
		for (uint32_t cpu = 0; group_is_used(group) && cpu < group->cpu_count; cpu++) {
			if (!group->rings[cpu].data)
				continue;
			struct cpu_reader reader = {
				.group = group, .pipe = group_pipe(group, cpu, &tracing->stacks)};
			int r = trace_pipe_open(&reader.pipe);
			if (r < 0 || !vec_push(&drainer->readers, reader))
				return r < 0 ? r : -ENOMEM;
		}
	}
	return 0;
}

static struct ring_writer *writer_of_hits(void *context, uint32_t cpu, unsigned mode)
{
	const struct drainer *drainer = context;
	struct ring_writer *const *writer = vec_at(&drainer->hit_writers, cpu * HIT_MODES + mode);
	return writer ? *writer : NULL;
}

static void on_hit_trigger(void *context, uint64_t time_ns, uint32_t event_id, uint32_t tid)
{
	struct fired_event *fired = &((struct drainer *)context)->hits_fired;
	if (!fired->count++)
		*fired = (struct fired_event){
			.count = 1, .time_ns = time_ns, .id = event_id, .tid = tid};
}

static int open_hits(struct drainer *drainer)
{
	const struct tracing *tracing = drainer->tracing;
	drainer->hits = (struct probe_hits){.probes = tracing ? &tracing->user_probes : NULL,
					    .writer_of = writer_of_hits,
					    .on_trigger = on_hit_trigger,
					    .context = drainer};
	while (tracing && drainer->hit_writers.count < (size_t)tracing->cpu_count * HIT_MODES)
		if (!vec_push(&drainer->hit_writers, NULL))
			return -ENOMEM;
	vec_each(reader, &drainer->readers) {
		if (!(reader->group->kind & GROUP_PROGRAMS))
			continue;
		drainer->hit_writers
			.items[reader->pipe.cpu * HIT_MODES + reader->group->kind % HIT_MODES] =
			&reader->pipe.writer;
		drainer->hit_batch_bytes =
			page_batch_limit(reader->pipe.page_count) * PAGE_BYTES / 2;
	}
	return probe_hits_open(&drainer->hits);
}

static void report_fired(struct drainer *drainer, struct fired_event *fired, uint64_t now_ns)
{
	if (!fired->count)
		return;
	send(drainer->fd, fired, sizeof(*fired), MSG_DONTWAIT | MSG_NOSIGNAL);
	fired->count = 0;
	drainer->triggers_from_ns = now_ns + TRIGGER_PAUSE_NS;
}

static bool send_pages(struct drainer *drainer, const struct cpu_reader *reader, bool flushes)
{
	const struct trace_group *group = reader->group;
	struct ring_view ring = group_ring(group, reader->pipe.cpu);
	return page_sender_send(
		&drainer->sender, &ring, &reader->pipe.totals->streamed,
		(struct send_options){.has_code = drainer->tracing->has_code & 1U << group->kind,
				      .has_user_stacks = group->kind & GROUP_STACKS,
				      .flushes = flushes});
}

static bool send_built_in(struct drainer *drainer, bool flushes)
{
	unsigned streamed = capture_sources(drainer->setup->parts->capture)->plan->streamed &
			    ~(1U << STREAM_TRACE | 1U << STREAM_APP);
	drainer->rings.count = 0;
	if (streamed)
		capture_rings(drainer->setup->parts->capture, RINGS_FILLED_AT_ONCE, &drainer->rings,
			      NULL);
	vec_each(ring, &drainer->rings) {
		bool has_stacks = stream_has_stacks(ring->stream);
		if ((streamed & 1U << ring->stream) &&
		    !page_sender_send(
			    &drainer->sender, ring,
			    &drainer->setup->cursors[ring->writer * STREAM_END + ring->stream],
			    (struct send_options){.has_code = has_stacks,
						  .has_user_stacks = has_stacks,
						  .flushes = flushes}))
			return false;
	}
	return true;
}

/* Reads a batch. Returns whether the buffer may still have events from before `until_ns`. */
static bool read_batch(struct cpu_reader *reader, uint64_t until_ns)
{
	uint64_t lag_ns = reader->pipe.joiner ? STACK_LAG_NS : 0;
	/* One of ftrace's pages may become two of ours. */
	for (uint32_t left = page_batch_limit(reader->pipe.page_count) / 2 + 1;
	     left && reader->drained_ns < until_ns; left--) {
		uint64_t now_ns = monotonic_ns();
		if (!trace_pipe_read(&reader->pipe)) {
			reader->drained_ns = now_ns - lag_ns;
			trace_pipe_settle(&reader->pipe, reader->drained_ns);
			return false;
		}
		reader->drained_ns =
			GREATER(reader->drained_ns,
				reader->pipe.last_ns - LESSER(lag_ns, reader->pipe.last_ns));
	}
	if (reader->drained_ns >= until_ns)
		trace_pipe_settle(&reader->pipe, until_ns);
	return reader->drained_ns < until_ns;
}

/* The triggers' ring only holds their events until they are counted here. */
static void report_triggers(struct drainer *drainer, struct cpu_reader *reader, uint64_t now_ns)
{
	struct fired_event fired = {0};
	uint64_t before = reader->pipe.writer.events;
	while (reader->pipe.last_ns < now_ns && trace_pipe_read(&reader->pipe)) {
		struct ring_view ring = group_ring(reader->group, reader->pipe.cpu);
		struct page page;
		struct record record = {0};
		struct trace_head head;
		while (ring_follow(&ring, &reader->pipe.totals->streamed, &page, 1)) {
			struct record_walk walk = page_records(&page);
			if (!fired.time_ns && record_next(&walk, &record) > 0 &&
			    cursor_copy(&record.body, &head, sizeof(head)))
				fired = (struct fired_event){
					.time_ns = record.time, .id = record.type, .tid = head.tid};
		}
	}
	fired.count = reader->pipe.writer.events - before;
	report_fired(drainer, &fired, now_ns);
}

/* The time up to which all readers, or all streamed ones, have been drained. */
static uint64_t drained_ns(const struct drainer *drainer, bool streamed_only)
{
	uint64_t least_ns = drainer->hits.drained_ns;
	vec_each(reader, &drainer->readers)
		if (streamed_only ? is_streamed(reader) : !is_trigger(reader))
			least_ns = LESSER(least_ns, reader->drained_ns);
	return least_ns;
}

/* Returns the time up to which a snapshot still waits for events, or 0. */
static uint64_t answer_snapshots(struct drainer *drainer)
{
	if (!drainer->tracing)
		return 0;
	struct drain_control *control = drainer->tracing->control.data;
	uint64_t wanted_ns = __atomic_load_n(&control->wanted_ns, __ATOMIC_RELAXED);
	if (wanted_ns <= control->drained_ns)
		return 0;
	if (drained_ns(drainer, false) < wanted_ns)
		return wanted_ns;
	struct buffer_stats stats;
	report_fired(drainer, &drainer->hits_fired, wanted_ns);
	vec_each(reader, &drainer->readers) {
		/* A last snapshot must not end the recorder before it has heard of them. */
		if (is_trigger(reader))
			report_triggers(drainer, reader, wanted_ns);
		else if (tracefs_stats(reader->pipe.instance_fd, reader->pipe.cpu, &stats) == 0)
			reader->pipe.totals->dropped = stats.dropped;
	}
	/* Pairs with the load in tracing_await_drain(). */
	__atomic_store_n(&control->drained_ns, wanted_ns, __ATOMIC_RELEASE);
	return 0;
}

/* Returns whether it is done. */
static bool flush(struct drainer *drainer)
{
	if (drained_ns(drainer, true) < drainer->flush_ns || !send_built_in(drainer, true))
		return false;
	vec_each(reader, &drainer->readers)
		if (is_streamed(reader) && !send_pages(drainer, reader, true))
			return false;
	if (!page_sender_mark(&drainer->sender, drainer->flush_ns))
		return false;
	drainer->flush_ns = monotonic_ns() + FLUSH_INTERVAL_NS;
	return true;
}

/* One batch from each buffer that needs it. Returns whether there is more to do at once. */
static bool step(struct drainer *drainer)
{
	uint64_t wanted_ns = answer_snapshots(drainer), now_ns = monotonic_ns();
	bool streams = drainer->sender.queue_fd >= 0;
	bool has_more = probe_hits_read(&drainer->hits, drainer->hit_batch_bytes);
	if (now_ns >= drainer->triggers_from_ns)
		report_fired(drainer, &drainer->hits_fired, now_ns);
	/* A segment can end only at a flush, so there are several to a segment. */
	const struct rotation *rotation = &drainer->setup->parts->config->saver.rotation;
	if (drainer->sender.unmarked_bytes >= segment_bytes(rotation) / 4)
		drainer->flush_ns = LESSER(drainer->flush_ns, now_ns);
	bool flushes = streams && now_ns >= drainer->flush_ns;
	page_sender_retry(&drainer->sender);
	vec_each(reader, &drainer->readers) {
		if (is_trigger(reader)) {
			if (reader->is_ready)
				report_triggers(drainer, reader, now_ns);
			reader->is_ready = false;
			continue;
		}
		reader->is_ready = read_batch(
			reader,
			is_streamed(reader) && (reader->is_ready || flushes) ? now_ns : wanted_ns);
		has_more |= reader->is_ready;
		if (is_streamed(reader))
			send_pages(drainer, reader, false);
	}
	if (streams && !(flushes && flush(drainer)))
		send_built_in(drainer, false);
	answer_snapshots(drainer);
	return has_more;
}

static uint64_t next_due_ns(struct drainer *drainer, uint64_t now_ns)
{
	const struct drainer_setup *setup = drainer->setup;
	uint64_t due_ns = setup->queue_fd >= 0 ? drainer->flush_ns : UINT64_MAX;
	if (drainer->sender.is_stuck)
		due_ns = now_ns + RING_POLL_NS;
	if (drainer->rings.count)
		due_ns = LESSER(due_ns, now_ns + RING_POLL_NS);
	if (drainer->triggers_from_ns > now_ns)
		due_ns = LESSER(due_ns, drainer->triggers_from_ns);
	if (answer_snapshots(drainer))
		due_ns = now_ns;
	if (!scope_can_be_joined(&setup->parts->config->capture.scope) || !drainer->tracing)
		return due_ns;
	if (now_ns >= drainer->cgroup_due_ns) {
		for (size_t kind = 0; kind < GROUP_COUNT; kind++)
			if (group_is_used(&drainer->tracing->groups[kind]))
				trace_scope_refresh(&drainer->tracing->groups[kind],
						    drainer->tracing->scope);
		drainer->cgroup_due_ns = now_ns + CGROUP_POLL_NS;
	}
	return LESSER(due_ns, drainer->cgroup_due_ns);
}

/* Returns whether the recorder has something to say, or is gone. */
static bool await_work(struct drainer *drainer, bool has_more)
{
	uint64_t now_ns = monotonic_ns(), due_ns = next_due_ns(drainer, now_ns);
	struct pollfd *polled = drainer->polled.items;
	polled[0] = (struct pollfd){drainer->fd, POLLIN};
	polled[1] = (struct pollfd){drainer->tracing ? drainer->tracing->wake_fd : -1, POLLIN};
	polled[2] = (struct pollfd){user_probes_fd(drainer->hits.probes), POLLIN};
	for (size_t i = 0; i < drainer->readers.count; i++) {
		const struct cpu_reader *reader = &drainer->readers.items[i];
		bool is_watched = is_trigger(reader) ? now_ns >= drainer->triggers_from_ns
						     : is_streamed(reader);
		polled[FIXED_POLL_FDS + i] =
			(struct pollfd){is_watched ? reader->pipe.fd : -1, POLLIN};
	}
	if (has_more || ppoll(polled, 2, &(struct timespec){0, SLEEP_MIN_NS}, NULL) <= 0)
		poll(polled, drainer->polled.count, has_more ? 0 : ms_until(due_ns));
	if (polled[1].revents)
		eventfd_read(polled[1].fd, &(eventfd_t){0});
	for (size_t i = 0; i < drainer->readers.count; i++)
		drainer->readers.items[i].is_ready |= polled[FIXED_POLL_FDS + i].revents != 0;
	return polled[0].revents;
}

/* At the end nothing more comes into the kernel's buffers, so it can wait for the streamer. */
static void send_blocking(struct drainer *drainer, const struct cpu_reader *reader)
{
	while (is_streamed(reader) &&
	       !(page_sender_retry(&drainer->sender) && send_pages(drainer, reader, false)))
		usleep(RING_POLL_NS / NS_PER_US);
}

static void finish(struct drainer *drainer)
{
	uint64_t end_ns = monotonic_ns();
	while (probe_hits_read(&drainer->hits, drainer->hit_batch_bytes) &&
	       drainer->hits.drained_ns < end_ns)
		vec_each(reader, &drainer->readers)
			send_blocking(drainer, reader);
	vec_each(reader, &drainer->readers) {
		while (!is_trigger(reader) && read_batch(reader, end_ns))
			send_blocking(drainer, reader);
		trace_pipe_settle(&reader->pipe, UINT64_MAX);
		reader->drained_ns = end_ns;
	}
	answer_snapshots(drainer);
	drainer->flush_ns = end_ns;
	while (drainer->sender.queue_fd >= 0 &&
	       !(page_sender_retry(&drainer->sender) && flush(drainer)))
		usleep(RING_POLL_NS / NS_PER_US);
}

int drainer_run(const struct drainer_setup *setup, int fd)
{
	/* The kernel's buffers last for milliseconds in a storm, which also keeps the CPUs busy. */
	setpriority(PRIO_PROCESS, 0, -20);
	static struct drainer drainer;
	drainer.setup = setup;
	drainer.tracing = capture_sources(setup->parts->capture)->tracing;
	drainer.fd = fd;
	drainer.flush_ns = monotonic_ns() + FLUSH_INTERVAL_NS;
	drainer.sender.queue_fd = setup->queue_fd;
	int r = open_readers(&drainer);
	if (r == 0)
		r = open_hits(&drainer);
	while (r == 0 && drainer.polled.count < FIXED_POLL_FDS + drainer.readers.count)
		r = vec_push(&drainer.polled, (struct pollfd){0}) ? 0 : -ENOMEM;
	if (r < 0)
		return r;

	uint8_t command = DRAINER_FLUSH;
	while (command == DRAINER_FLUSH) {
		while (!await_work(&drainer, step(&drainer)))
			continue;
		if (packet_receive(fd, &command, sizeof(command), 0) <= 0)
			command = 0;
		drainer.flush_ns = LESSER(drainer.flush_ns, monotonic_ns());
	}
	if (!command && drainer.tracing)
		tracing_stop(drainer.tracing);
	if (command != DRAINER_PAUSE)
		finish(&drainer);
	vec_each(reader, &drainer.readers)
		trace_pipe_close(&reader->pipe);
	while (!page_sender_retry(&drainer.sender))
		usleep(RING_POLL_NS / NS_PER_US);
	for (size_t kind = 0; !command && drainer.tracing && kind < GROUP_COUNT; kind++)
		instance_remove(drainer.tracing->root_fd, &drainer.tracing->groups[kind].instance);
	if (!command && drainer.tracing && drainer.tracing->has_probes)
		probes_sweep(drainer.tracing->root_fd);
	return 0;
}
