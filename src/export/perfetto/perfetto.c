/* Perfetto's protobuf. Kernel events go in bundles as ftrace's do, and programs' on tracks. */
#include "formatted.h"
#include "perfetto_cpus.h"
#include "perfetto_samples.h"
#include "perfetto_stalls.h"
#include "timed_call.h"

#include <inttypes.h>

#define CALL_ROWS 64

struct perfetto {
	struct export *export;
	struct perfetto_trace trace;
	struct perfetto_cpus cpus;
	struct idmap listed; /* from a tid to a hash of its process and name */
	struct idmap rows;   /* of the timed calls that have begun */
	struct perfetto_samples samples;
	struct bytes stack_text;
	struct item item;
};

static void perfetto_clear(struct perfetto *perfetto)
{
	perfetto_trace_clear(&perfetto->trace);
	perfetto_cpus_clear(&perfetto->cpus);
	idmap_clear(&perfetto->listed);
	idmap_clear(&perfetto->rows);
	perfetto_samples_clear(&perfetto->samples);
	bytes_clear(&perfetto->stack_text);
}

static void add_clock(struct bytes *to, unsigned id, uint64_t time_ns)
{
	size_t clock = pb_open(to, CLOCKS_CLOCK);
	pb_number(to, CLOCK_ID, id);
	pb_number(to, CLOCK_TIME, time_ns);
	pb_close(to, clock);
}

static void add_machine(struct perfetto *perfetto)
{
	const struct summary *summary = reader_summary(perfetto->export->reader);
	struct bytes *to = &perfetto->trace.pending;
	size_t packet = perfetto_open_packet(&perfetto->trace, 0);
	pb_number(to, PACKET_FLAGS, FLAG_CLEARED);
	size_t clocks = pb_open(to, PACKET_CLOCKS);
	/* The importer takes ftrace's times for the boot clock's, so we say that the two agree. */
	uint64_t start_ns = export_start_ns(perfetto->export),
		 wall_ns = state_wall_ns(reader_state(perfetto->export->reader), start_ns);
	add_clock(to, ID_BOOTTIME, start_ns);
	add_clock(to, ID_MONOTONIC, start_ns);
	if (wall_ns)
		add_clock(to, ID_REALTIME, wall_ns);
	pb_number(to, CLOCKS_PRIMARY, ID_BOOTTIME);
	pb_close(to, clocks);
	perfetto_close_packet(&perfetto->trace, packet);

	packet = perfetto_open_packet(&perfetto->trace, 0);
	size_t system = pb_open(to, PACKET_SYSTEM), names = pb_open(to, SYSTEM_UTSNAME);
	pb_text(to, UTSNAME_SYSTEM, "Linux");
	/* Without a kernel version, the importer reads task states as Linux 4.4 had them. */
	pb_text(to, UTSNAME_RELEASE, summary->kernel ? summary->kernel : "6.1");
	if (summary->machine)
		pb_text(to, UTSNAME_MACHINE, summary->machine);
	pb_close(to, names);
	pb_close(to, system);
	perfetto_close_packet(&perfetto->trace, packet);
}

static void list_thread(struct perfetto *perfetto, const struct event *event,
			const struct thread *thread, uint32_t tid)
{
	uint64_t time_ns = event->time_ns;
	if (!thread || !tid || tid == ID_UNKNOWN || thread->pid == ID_UNKNOWN)
		return;
	uint32_t what =
		(uint32_t)hash_words((uint64_t[]){thread->pid, thread->period.from_ns}, 2) / 2;
	if (idmap_get(&perfetto->listed, tid) == what)
		return;
	struct bytes *to = &perfetto->trace.pending;
	to->failed |= !idmap_put(&perfetto->listed, tid, what);
	size_t packet = perfetto_open_packet(&perfetto->trace, time_ns),
	       all = pb_open(to, PACKET_PROCESSES);
	if (tid == thread->pid) {
		size_t process = pb_open(to, PROCESSES_PROCESS);
		pb_number(to, PROCESS_PID, tid);
		if (thread->parent_pid && thread->parent_pid != ID_UNKNOWN)
			pb_number(to, PROCESS_PARENT, thread->parent_pid);
		struct container_text container =
			cgroup_container_text(state_cgroup(event->state, tid, time_ns), true);
		pb_text(to, PROCESS_COMMAND,
			*container.text
				? formatted("%s (%s)", thread_name(thread), container.text).text
				: thread_name(thread));
		pb_close(to, process);
	}
	size_t listed = pb_open(to, PROCESSES_THREAD);
	pb_number(to, LISTED_TID, tid);
	pb_text(to, LISTED_NAME, thread_name(thread));
	pb_number(to, LISTED_PID, thread->pid);
	pb_close(to, listed);
	pb_close(to, all);
	perfetto_close_packet(&perfetto->trace, packet);
}

/* A process is named by its main thread, which may have no event. */
static void list_task(struct perfetto *perfetto, const struct event *event,
		      const struct thread *thread, uint32_t tid)
{
	if (thread && thread->pid != tid && idmap_get(&perfetto->listed, tid) == NO_INDEX)
		list_thread(perfetto, event,
			    state_thread(event->state, thread->pid, event->time_ns), thread->pid);
	list_thread(perfetto, event, thread, tid);
}

static struct track track_of(struct perfetto *perfetto, const struct item *item, const char *name,
			     enum track_kind kind)
{
	uint64_t ring_id = item->event->app.definition->ring_id;
	if (kind == OF_THREAD && item->pid != ID_UNKNOWN && item->tid != ID_UNKNOWN)
		return perfetto_thread_track(item->pid, item->tid,
					     thread_name(item->event->thread));
	struct track parent = {.kind = OF_PROCESS,
			       .uuid = hash_words((uint64_t[]){1, OF_PROCESS, item->pid}, 3),
			       .pid = item->pid};
	uint64_t process =
		item->pid == ID_UNKNOWN ? 0 : perfetto_describe(&perfetto->trace, parent);
	if (kind == OF_THREAD)
		return (struct track){.kind = OF_SPAN,
				      .uuid = hash_words((uint64_t[]){kind, ring_id, item->tid}, 3),
				      .parent = process,
				      .name = thread_name(item->event->thread)};
	uint64_t id = kind == OF_SPAN ? item->event->app.values->bits : 0;
	return (struct track){.kind = kind,
			      .uuid = hash_bytes(hash_words((uint64_t[]){kind, ring_id, id}, 3),
						 name, strlen(name)),
			      .parent = process,
			      .name = name};
}

/* Row 0 is the thread's own track. Past the last, each call has one of its own. */
static struct track row_track(struct perfetto *perfetto, const struct item *begun, uint32_t row,
			      uint64_t call)
{
	struct track thread = track_of(perfetto, begun, NULL, OF_THREAD);
	if (!row)
		return thread;
	uint64_t words[] = {thread.uuid, row < CALL_ROWS ? row : call};
	return (struct track){.kind = OF_SPAN,
			      .uuid = hash_words(words, ARRAY_SIZE(words)),
			      .parent = perfetto_describe(&perfetto->trace, thread),
			      .name = thread.name};
}

/* The slices of one track must nest, and the calls of coroutines do not. So no two share a row. */
static struct track call_track(struct perfetto *perfetto, const struct item *item, bool *is_whole)
{
	const struct event *event = item->event;
	struct timed_call timed = timed_call_of(event);
	uint64_t call = hash_bytes(hash_words((uint64_t[]){timed.begin_tid, timed.begin_ns}, 2),
				   item->name, strlen(item->name));
	struct item begun = {.event = event, .pid = item->pid, .tid = timed.begin_tid};
	uint32_t row = 0;
	if (shape_kind(event->app.definition->shape) == APP_BEGIN) {
		while (row < CALL_ROWS &&
		       idmap_get(&perfetto->trace.depths,
				 row_track(perfetto, &begun, row, call).uuid) == 1)
			row++;
		perfetto->trace.pending.failed |= !idmap_put(&perfetto->rows, call, row);
	} else {
		row = idmap_remove(&perfetto->rows, call);
	}
	*is_whole = row != NO_INDEX;
	return *is_whole ? row_track(perfetto, &begun, row, call)
			 : row_track(perfetto, item, 0, call);
}

static void add_program_event(struct perfetto *perfetto, const struct item *item)
{
	uint32_t shape = item->event->app.definition->shape;
	enum app_kind kind = shape_kind(shape);
	bool is_span = shape_is_span(shape),
	     is_async = (kind == APP_ASYNC_BEGIN || kind == APP_ASYNC_END) && shape_fields(shape);
	bool is_counter = kind == APP_COUNTER && item->count && item->values->type != VALUE_TEXT;
	const char *name = item->name + strnlen(item->name, strlen("app:"));
	bool is_whole = true;
	uint64_t track =
		perfetto_describe(&perfetto->trace, event_is_timed_call(item->event)
							    ? call_track(perfetto, item, &is_whole)
							    : track_of(perfetto, item, name,
								       is_counter ? OF_COUNTER
								       : is_async ? OF_SPAN
										  : OF_THREAD));
	uint32_t depth = idmap_get(&perfetto->trace.depths, track);
	bool begins = kind == APP_BEGIN || kind == APP_ASYNC_BEGIN;
	/* An end whose beginning is gone would end another slice. It keeps its value `phase`. */
	enum mark_type type = is_counter		     ? COUNTER
			      : begins			     ? SLICE_BEGIN
			      : is_span && depth && is_whole ? SLICE_END
							     : INSTANT;
	size_t skipped = type == SLICE_BEGIN || type == SLICE_END;
	perfetto_mark(&perfetto->trace, (struct mark){.type = type,
						      .time_ns = item->time_ns,
						      .track = track,
						      .name = name,
						      .values = item->values + skipped,
						      .count = item->count - skipped});
	depth += (uint32_t)((type == SLICE_BEGIN) - (type == SLICE_END));
	if (is_async && !depth)
		idmap_remove(&perfetto->trace.depths, track);
	else if (skipped)
		perfetto->trace.pending.failed |= !idmap_put(&perfetto->trace.depths, track, depth);
}

static void add_remark(void *context, const struct item *item)
{
	struct perfetto *perfetto = context;
	uint64_t track = perfetto_describe(
		&perfetto->trace,
		(struct track){.kind = OF_SPAN, .uuid = OWN_TRACK, .name = "lookback"});
	perfetto_mark(&perfetto->trace, (struct mark){.type = INSTANT,
						      .time_ns = item->time_ns,
						      .track = track,
						      .name = item->name,
						      .values = item->values,
						      .count = item->count});
}

static void add_trigger(struct perfetto *perfetto)
{
	const struct summary *summary = reader_summary(perfetto->export->reader);
	uint64_t start_ns = summary->has_stall ? summary->stall.start_ns : summary->end_ns;
	uint64_t end_ns = LESSER(start_ns + (summary->has_stall ? summary->stall.duration_ns : 0),
				 export_end_ns(perfetto->export));
	start_ns = GREATER(start_ns, export_start_ns(perfetto->export));
	if (!summary->reason || (!summary->has_stall && !summary->trigger) || start_ns > end_ns)
		return;
	uint64_t track = perfetto_describe(
		&perfetto->trace,
		(struct track){.kind = OF_SPAN, .uuid = TRIGGER_TRACK, .name = "Trigger"});
	struct mark mark = {.type = summary->has_stall ? SLICE_BEGIN : INSTANT,
			    .time_ns = start_ns,
			    .track = track,
			    .name = summary->reason};
	perfetto_mark(&perfetto->trace, mark);
	mark.type = SLICE_END;
	mark.time_ns = end_ns;
	if (summary->has_stall)
		perfetto_mark(&perfetto->trace, mark);
}

static void append_frames(struct bytes *text, struct frame_walk walk)
{
	for (const struct frame *frame; (frame = frame_next(&walk));) {
		if (frame->function)
			bytes_printf(text, "%s%s\n", frame->function,
				     frame_source_text(frame).text);
		else
			bytes_printf(text, "0x%" PRIx64 "\n", frame->address);
	}
}

/* A line for each frame, innermost first. NULL if there is none. */
static const char *stack_text(struct perfetto *perfetto, const struct event *event, bool is_wait)
{
	const struct state *state = event->state;
	struct interval time = occurrence_time(event);
	/* A wait's event has only the kernel's frames. */
	const struct stack *unwound =
		is_wait && !event->stack.user_frames
			? state_stack_of_wait(state, event->tid, time.start_ns, time.end_ns)
			: NULL;
	struct bytes *text = &perfetto->stack_text;
	text->size = 0;
	append_frames(text,
		      frame_walk_from(&event->stack, state, stack_start(&event->stack, state)));
	if (unwound)
		append_frames(text, frame_walk_from(unwound, state, unwound->kernel_frames));
	perfetto->trace.pending.failed |= text->failed;
	return text->size && !text->failed ? (const char *)text->data : NULL;
}

/* A thread has one wait at a time, so those can be slices. Other latencies may overlap. */
static void add_stack(struct perfetto *perfetto, struct item *item)
{
	const struct event *event = item->event;
	bool is_blocked = event->type == EVENT_LATENCY + LATENCY_BLOCKED;
	bool is_wait = is_blocked || event->type == EVENT_LATENCY + LATENCY_SLEEP;
	const char *stack = stack_text(perfetto, event, is_wait);
	struct value value = {.name = "stack", .type = VALUE_TEXT, .text = stack};
	if (!stack)
		return;
	if (!is_wait || item->pid == ID_UNKNOWN) {
		item->values[item->count++] = value;
		return;
	}
	struct interval time = occurrence_time(event);
	struct track thread = perfetto_thread_track(item->pid, item->tid, NULL);
	struct track waits = {.kind = OF_SPAN,
			      .uuid = hash_text(thread.uuid, "waits"),
			      .parent = perfetto_describe(&perfetto->trace, thread),
			      .name = "Long waits"};
	perfetto_slice(&perfetto->trace,
		       (struct mark){.time_ns = time.start_ns,
				     .track = perfetto_describe(&perfetto->trace, waits),
				     .name = is_blocked ? "blocked" : "sleep",
				     .values = &value,
				     .count = 1},
		       time.end_ns);
}

static void add_event(struct perfetto *perfetto, const struct event *event)
{
	list_task(perfetto, event, event->thread, event->tid);
	if (event_has_other(event))
		list_task(perfetto, event, event->other_thread, event->other_tid);
	/* The importer would add samples of any other source to the same profile. */
	if (event->type == EVENT_SAMPLE && event->sample.source <= SOURCE_CYCLES) {
		perfetto_cpus_note_sample(&perfetto->cpus, event);
		size_t packet = perfetto_open_packet(&perfetto->trace, event->time_ns);
		perfetto_sample(&perfetto->samples, event, &perfetto->trace.pending);
		perfetto_close_packet(&perfetto->trace, packet);
		return;
	}
	item_of_event(&perfetto->item, perfetto->export->reader, event);
	if (event->type == EVENT_GAP && event->cpu != ID_UNKNOWN)
		perfetto_cpus_note_gap(&perfetto->cpus, event->cpu);
	if (event_is_occurrence(event))
		add_stack(perfetto, &perfetto->item);
	if (event->type == EVENT_GAP)
		add_remark(perfetto, &perfetto->item);
	else if (event->type == EVENT_APP)
		add_program_event(perfetto, &perfetto->item);
	else
		perfetto_cpus_add(&perfetto->cpus, &perfetto->item);
}

static int write_perfetto(struct export *export, struct error *err)
{
	AUTO_VALUE(perfetto_clear)
	struct perfetto perfetto = {.export = export, .trace.out = export->out};
	perfetto.cpus = (struct perfetto_cpus){.trace = &perfetto.trace, .export = export};
	if (!switch_times(export->reader, (struct interval){export->from_ns, export->to_ns},
			  &perfetto.cpus.times))
		return fail_memory(err);
	add_machine(&perfetto);
	int r;
	for (const struct event *event; (r = export_next(export, &event, err)) > 0;)
		add_event(&perfetto, event);
	if (r < 0)
		return r;
	perfetto_cpus_finish(&perfetto.cpus);
	perfetto_add_stalls(&perfetto.trace, export);
	add_trigger(&perfetto);
	return !items_describe(export, add_remark, &perfetto) || perfetto.trace.pending.failed
		       ? fail_memory(err)
		       : 0;
}

const struct exporter export_perfetto = {.name = "perfetto",
					 .endings = ".pftrace .perfetto-trace .perfetto ",
					 .write = write_perfetto};
