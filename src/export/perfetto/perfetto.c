/* Perfetto's protobuf. Kernel events go in bundles as ftrace's do, and programs' on tracks. */
#include "item.h"
#include "perfetto_fields.h"
#include "perfetto_samples.h"
#include "protobuf.h"
#include "timed_call.h"

#define SEQUENCE 1
#define BUNDLE_FULL_BYTES 32768
/* Other tracks get a hash. */
enum { OWN_TRACK = 1, TRIGGER_TRACK };
enum track_kind { OF_PROCESS, OF_THREAD, OF_SPAN, OF_COUNTER };

struct bundle {
	uint32_t cpu;
	bool follows_loss;
	struct bytes events;
};

#define CALL_ROWS 64

struct perfetto {
	struct export *export;
	struct bytes pending, list_text;
	VEC(struct bundle) bundles;
	struct idmap bundle_by_cpu;
	struct idmap listed; /* from a tid to a hash of its process and name */
	struct idmap depths; /* of the open slices of each track that has been described */
	struct idmap rows;   /* of the timed calls that have begun */
	struct perfetto_samples samples;
	struct item item;
};

static void perfetto_clear(struct perfetto *perfetto)
{
	bytes_clear(&perfetto->pending);
	bytes_clear(&perfetto->list_text);
	vec_each(bundle, &perfetto->bundles)
		bytes_clear(&bundle->events);
	vec_clear(&perfetto->bundles);
	idmap_clear(&perfetto->bundle_by_cpu);
	idmap_clear(&perfetto->listed);
	idmap_clear(&perfetto->depths);
	idmap_clear(&perfetto->rows);
	perfetto_samples_clear(&perfetto->samples);
}

static size_t open_packet(struct perfetto *perfetto, uint64_t time_ns)
{
	size_t packet = pb_open(&perfetto->pending, TRACE_PACKET);
	pb_number(&perfetto->pending, PACKET_SEQUENCE, SEQUENCE);
	if (time_ns)
		pb_number(&perfetto->pending, PACKET_TIME, time_ns);
	return packet;
}

static void close_packet(struct perfetto *perfetto, size_t packet)
{
	pb_close(&perfetto->pending, packet);
	output_bytes(perfetto->export->out, &perfetto->pending);
	perfetto->pending.size = 0;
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
	struct bytes *to = &perfetto->pending;
	size_t packet = open_packet(perfetto, 0);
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
	close_packet(perfetto, packet);

	packet = open_packet(perfetto, 0);
	size_t system = pb_open(to, PACKET_SYSTEM), names = pb_open(to, SYSTEM_UTSNAME);
	pb_text(to, UTSNAME_SYSTEM, "Linux");
	/* Without a kernel version, the importer reads task states as Linux 4.4 had them. */
	pb_text(to, UTSNAME_RELEASE, summary->kernel ? summary->kernel : "6.1");
	if (summary->machine)
		pb_text(to, UTSNAME_MACHINE, summary->machine);
	pb_close(to, names);
	pb_close(to, system);
	close_packet(perfetto, packet);
}

static void list_thread(struct perfetto *perfetto, const struct thread *thread, uint32_t tid,
			uint64_t time_ns)
{
	if (!thread || !tid || tid == ID_UNKNOWN || thread->pid == ID_UNKNOWN)
		return;
	uint32_t what =
		(uint32_t)hash_words((uint64_t[]){thread->pid, thread->period.from_ns}, 2) / 2;
	if (idmap_get(&perfetto->listed, tid) == what)
		return;
	struct bytes *to = &perfetto->pending;
	to->failed |= !idmap_put(&perfetto->listed, tid, what);
	size_t packet = open_packet(perfetto, time_ns), all = pb_open(to, PACKET_PROCESSES);
	if (tid == thread->pid) {
		size_t process = pb_open(to, PROCESSES_PROCESS);
		pb_number(to, PROCESS_PID, tid);
		if (thread->parent_pid && thread->parent_pid != ID_UNKNOWN)
			pb_number(to, PROCESS_PARENT, thread->parent_pid);
		pb_text(to, PROCESS_COMMAND, thread_name(thread));
		pb_close(to, process);
	}
	size_t listed = pb_open(to, PROCESSES_THREAD);
	pb_number(to, LISTED_TID, tid);
	pb_text(to, LISTED_NAME, thread_name(thread));
	pb_number(to, LISTED_PID, thread->pid);
	pb_close(to, listed);
	pb_close(to, all);
	close_packet(perfetto, packet);
}

static void finish_bundle(struct perfetto *perfetto, struct bundle *bundle)
{
	struct bytes *to = &perfetto->pending;
	to->failed |= bundle->events.failed;
	if (!bundle->events.size)
		return;
	size_t packet = open_packet(perfetto, 0), all = pb_open(to, PACKET_FTRACE);
	pb_number(to, BUNDLE_CPU, bundle->cpu);
	bytes_append(to, bundle->events.data, bundle->events.size);
	if (bundle->follows_loss)
		pb_number(to, BUNDLE_LOST, true);
	pb_close(to, all);
	close_packet(perfetto, packet);
	bundle->events.size = bundle->follows_loss = false;
}

static struct bundle *bundle_of(struct perfetto *perfetto, uint32_t cpu)
{
	uint32_t index = idmap_intern(&perfetto->bundle_by_cpu, cpu, &perfetto->bundles,
				      (struct bundle){cpu});
	perfetto->pending.failed |= index == NO_INDEX;
	return vec_at(&perfetto->bundles, index);
}

/* NULL for a number. */
static const char *text_of(struct perfetto *perfetto, const struct value *value)
{
	if (!value->list)
		return value->text;
	perfetto->list_text.size = 0;
	value_list_text(value, &perfetto->list_text);
	perfetto->pending.failed |= perfetto->list_text.failed;
	return perfetto->list_text.failed ? "" : (const char *)perfetto->list_text.data;
}

static void add_generic(struct perfetto *perfetto, const struct item *item, struct bytes *to)
{
	size_t generic = pb_open(to, FTRACE_GENERIC);
	pb_text(to, GENERIC_NAME, item->name);
	for (const struct value *value = item->values; value < item->values + item->count;
	     value++) {
		const char *text = text_of(perfetto, value);
		size_t field = pb_open(to, GENERIC_FIELD);
		pb_text(to, GENERIC_FIELD_NAME, value->name);
		if (text)
			pb_text(to, GENERIC_FIELD_TEXT, text);
		else
			pb_number(to,
				  value->type == VALUE_INT ? GENERIC_FIELD_INT : GENERIC_FIELD_UINT,
				  value->bits);
		pb_close(to, field);
	}
	pb_close(to, generic);
}

/* A scheduler event has its values in the order of the fields in Perfetto's message. */
static void add_scheduling(const struct item *item, struct bytes *to)
{
	bool is_switch = item_is_switch(item);
	enum wake_context context = is_switch ? WAKE_TASK : item->event->wake.context;
	if (context > WAKE_TASK)
		pb_number(to, FTRACE_FLAGS,
			  context == WAKE_SOFTIRQ || context == WAKE_SOFT_TIMER
				  ? TRACE_FLAG_IN_SOFTIRQ
				  : TRACE_FLAG_IN_HARDIRQ);
	static const unsigned waking[] = {WAKING_NAME, WAKING_TID, WAKING_PRIO, WAKING_CPU};
	size_t own = pb_open(to, is_switch ? FTRACE_SWITCH : FTRACE_WAKING);
	for (unsigned i = 0; i < (is_switch ? item->count : ARRAY_SIZE(waking)); i++) {
		const struct value *value = &item->values[i];
		if (value->text)
			pb_bytes(to, is_switch ? i + 1 : waking[i], value->text,
				 strlen(value->text));
		else
			pb_number(to, is_switch ? i + 1 : waking[i], value->bits);
	}
	pb_close(to, own);
}

static void add_to_bundle(struct perfetto *perfetto, const struct item *item)
{
	struct bundle *bundle = bundle_of(perfetto, item->cpu);
	if (!bundle)
		return;
	struct bytes *to = &bundle->events;
	size_t event = pb_open(to, BUNDLE_EVENT);
	pb_number(to, FTRACE_TIME, item->time_ns);
	pb_number(to, FTRACE_TID, item->tid == ID_UNKNOWN ? 0 : item->tid);
	if (item_is_switch(item) || item_is_wakeup(item))
		add_scheduling(item, to);
	else
		add_generic(perfetto, item, to);
	pb_close(to, event);
	if (to->size >= BUNDLE_FULL_BYTES)
		finish_bundle(perfetto, bundle);
}

struct track {
	enum track_kind kind;
	uint64_t uuid, parent;
	const char *name;
	uint32_t pid, tid;
};

static uint64_t describe(struct perfetto *perfetto, struct track track)
{
	if (idmap_get(&perfetto->depths, track.uuid) != NO_INDEX)
		return track.uuid;
	struct bytes *to = &perfetto->pending;
	to->failed |= !idmap_put(&perfetto->depths, track.uuid, 0);
	size_t packet = open_packet(perfetto, 0), all = pb_open(to, PACKET_TRACK);
	pb_number(to, TRACK_UUID, track.uuid);
	if (track.parent)
		pb_number(to, TRACK_PARENT, track.parent);
	if (track.kind >= OF_SPAN)
		pb_text(to, TRACK_NAME, track.name);
	size_t own = track.kind == OF_SPAN ? 0
					   : pb_open(to, track.kind == OF_PROCESS  ? TRACK_PROCESS
							 : track.kind == OF_THREAD ? TRACK_THREAD
										   : TRACK_COUNTER);
	if (track.kind < OF_SPAN)
		pb_number(to, PROCESS_PID, track.pid);
	if (track.kind == OF_THREAD) {
		pb_number(to, THREAD_TRACK_TID, track.tid);
		pb_text(to, THREAD_TRACK_NAME, track.name);
	}
	if (own)
		pb_close(to, own);
	pb_close(to, all);
	close_packet(perfetto, packet);
	return track.uuid;
}

static void annotate(struct perfetto *perfetto, const struct value *value)
{
	struct bytes *to = &perfetto->pending;
	const char *text = text_of(perfetto, value);
	size_t annotation = pb_open(to, MARK_ANNOTATION);
	pb_text(to, ANNOTATION_NAME, value->name);
	if (value->type == VALUE_FLOAT)
		pb_fixed64(to, ANNOTATION_DOUBLE, value->bits);
	else if (text)
		pb_text(to, ANNOTATION_TEXT, text);
	else
		pb_number(to,
			  value->type == VALUE_INT    ? ANNOTATION_INT
			  : value->type == VALUE_UINT ? ANNOTATION_UINT
						      : ANNOTATION_POINTER,
			  value->bits);
	pb_close(to, annotation);
}

struct mark {
	enum mark_type type;
	uint64_t time_ns, track;
	const char *name;
	const struct value *values;
	size_t count;
};

static void add_mark(struct perfetto *perfetto, struct mark mark)
{
	struct bytes *to = &perfetto->pending;
	size_t packet = open_packet(perfetto, GREATER(mark.time_ns, 1)),
	       event = pb_open(to, PACKET_TRACK_EVENT);
	pb_number(to, MARK_TYPE, mark.type);
	pb_number(to, MARK_TRACK, mark.track);
	if (mark.type != COUNTER)
		pb_text(to, MARK_NAME, mark.name);
	else if (mark.values->type == VALUE_FLOAT)
		pb_fixed64(to, MARK_DOUBLE_COUNTER, mark.values->bits);
	else
		pb_number(to, MARK_COUNTER, mark.values->bits);
	for (size_t i = 0; mark.type != COUNTER && i < mark.count; i++)
		annotate(perfetto, &mark.values[i]);
	pb_close(to, event);
	close_packet(perfetto, packet);
}

static struct track track_of(struct perfetto *perfetto, const struct item *item, const char *name,
			     enum track_kind kind)
{
	uint64_t ring_id = item->event->app.definition->ring_id;
	if (kind == OF_THREAD && item->pid != ID_UNKNOWN && item->tid != ID_UNKNOWN)
		return (struct track){
			.kind = kind,
			.uuid = hash_words((uint64_t[]){kind, item->pid, item->tid}, 3),
			.name = thread_name(item->event->thread),
			.pid = item->pid,
			.tid = item->tid};
	struct track parent = {.kind = OF_PROCESS,
			       .uuid = hash_words((uint64_t[]){1, OF_PROCESS, item->pid}, 3),
			       .pid = item->pid};
	uint64_t process = item->pid == ID_UNKNOWN ? 0 : describe(perfetto, parent);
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
			      .parent = describe(perfetto, thread),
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
		       idmap_get(&perfetto->depths, row_track(perfetto, &begun, row, call).uuid) ==
			       1)
			row++;
		perfetto->pending.failed |= !idmap_put(&perfetto->rows, call, row);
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
	uint64_t track = describe(perfetto, event_is_timed_call(item->event)
						    ? call_track(perfetto, item, &is_whole)
						    : track_of(perfetto, item, name,
							       is_counter ? OF_COUNTER
							       : is_async ? OF_SPAN
									  : OF_THREAD));
	uint32_t depth = idmap_get(&perfetto->depths, track);
	bool begins = kind == APP_BEGIN || kind == APP_ASYNC_BEGIN;
	/* An end whose beginning is gone would end another slice. It keeps its value `phase`. */
	enum mark_type type = is_counter		     ? COUNTER
			      : begins			     ? SLICE_BEGIN
			      : is_span && depth && is_whole ? SLICE_END
							     : INSTANT;
	size_t skipped = type == SLICE_BEGIN || type == SLICE_END;
	add_mark(perfetto, (struct mark){.type = type,
					 .time_ns = item->time_ns,
					 .track = track,
					 .name = name,
					 .values = item->values + skipped,
					 .count = item->count - skipped});
	depth += (uint32_t)((type == SLICE_BEGIN) - (type == SLICE_END));
	if (is_async && !depth)
		idmap_remove(&perfetto->depths, track);
	else if (skipped)
		perfetto->pending.failed |= !idmap_put(&perfetto->depths, track, depth);
}

static void add_remark(void *context, const struct item *item)
{
	struct perfetto *perfetto = context;
	uint64_t track = describe(
		perfetto, (struct track){.kind = OF_SPAN, .uuid = OWN_TRACK, .name = "lookback"});
	add_mark(perfetto, (struct mark){.type = INSTANT,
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
	uint64_t track =
		describe(perfetto,
			 (struct track){.kind = OF_SPAN, .uuid = TRIGGER_TRACK, .name = "Trigger"});
	struct mark mark = {.type = summary->has_stall ? SLICE_BEGIN : INSTANT,
			    .time_ns = start_ns,
			    .track = track,
			    .name = summary->reason};
	add_mark(perfetto, mark);
	mark.type = SLICE_END;
	mark.time_ns = end_ns;
	if (summary->has_stall)
		add_mark(perfetto, mark);
}

static void add_event(struct perfetto *perfetto, const struct event *event)
{
	list_thread(perfetto, event->thread, event->tid, event->time_ns);
	if (event_has_other(event))
		list_thread(perfetto, event->other_thread, event->other_tid, event->time_ns);
	/* The importer would add samples of any other source to the same profile. */
	if (event->type == EVENT_SAMPLE && event->sample.source <= SOURCE_CYCLES) {
		size_t packet = open_packet(perfetto, event->time_ns);
		perfetto_sample(&perfetto->samples, event, &perfetto->pending);
		close_packet(perfetto, packet);
		return;
	}
	item_of_event(&perfetto->item, perfetto->export->reader, event);
	struct bundle *bundle = event->type == EVENT_GAP && event->cpu != ID_UNKNOWN
					? bundle_of(perfetto, event->cpu)
					: NULL;
	if (bundle) {
		finish_bundle(perfetto, bundle);
		bundle->follows_loss = true;
	}
	if (event->type == EVENT_GAP)
		add_remark(perfetto, &perfetto->item);
	else if (event->type == EVENT_APP)
		add_program_event(perfetto, &perfetto->item);
	else
		add_to_bundle(perfetto, &perfetto->item);
}

static int write_perfetto(struct export *export, struct error *err)
{
	AUTO_VALUE(perfetto_clear) struct perfetto perfetto = {.export = export};
	add_machine(&perfetto);
	int r;
	for (const struct event *event; (r = export_next(export, &event, err)) > 0;)
		add_event(&perfetto, event);
	if (r < 0)
		return r;
	vec_each(bundle, &perfetto.bundles)
		finish_bundle(&perfetto, bundle);
	add_trigger(&perfetto);
	return !items_describe(export, add_remark, &perfetto) || perfetto.pending.failed
		       ? fail_memory(err)
		       : 0;
}

const struct exporter export_perfetto = {.name = "perfetto",
					 .endings = ".pftrace .perfetto-trace .perfetto ",
					 .write = write_perfetto};
