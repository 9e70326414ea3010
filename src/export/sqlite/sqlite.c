/* A recording as tables of an SQLite database. */
#include "database.h"
#include "history_walk.h"
#include "known_tasks.h"
#include "slow_requests.h"
#include "span_pairs.h"
#include "stack_tree.h"
#include "stalls_export.h"

struct writing {
	struct export *export;
	struct database database;
	struct known_tasks tasks;
	struct stack_tree tree;
	struct idmap written_stacks;
	struct span_pairs spans;
	slow_requests requests;
	bool lacks_memory;
};

static void writing_clear(struct writing *writing)
{
	database_close(&writing->database);
	known_tasks_clear(&writing->tasks);
	tree_clear(&writing->tree);
	idmap_clear(&writing->written_stacks);
	span_pairs_clear(&writing->spans);
	vec_clear(&writing->requests);
}

/* A task's number in the tables is its index plus one. */
static void add_task(struct writing *writing, uint32_t tid, uint64_t time_ns)
{
	const struct known_task *task = known_task_at(&writing->tasks, tid, time_ns);
	row_add_nonzero(&writing->database,
			task ? (uint64_t)(task - writing->tasks.all.items) + 1 : 0);
}

static void begin_interval(struct writing *writing, enum table table, uint32_t tid,
			   struct interval time)
{
	row_begin(&writing->database, table);
	add_task(writing, tid, time.start_ns);
	row_add_number(&writing->database, time.start_ns);
	row_add_number(&writing->database, length_of(time));
}

static void write_state(void *context, uint32_t tid, const struct segment *segment)
{
	static const char *const names[] = {[ACTIVITY_RUNNING] = "running",
					    [ACTIVITY_RUNNABLE] = "runnable",
					    [ACTIVITY_SLEEPING] = "sleeping",
					    [ACTIVITY_BLOCKED] = "blocked",
					    [ACTIVITY_IO] = "io",
					    [ACTIVITY_STOPPED] = "stopped"};
	struct writing *writing = context;
	const struct known_task *task = known_task_at(&writing->tasks, tid, segment->time.start_ns);
	if (!names[segment->activity] ||
	    !export_has_task(writing->export, task ? task->pid : tid, tid))
		return;
	bool is_wait = segment_is_wait(segment);
	begin_interval(writing, TABLE_THREAD_STATES, tid, segment->time);
	row_add_text(&writing->database, names[segment->activity]);
	row_add_id(&writing->database, is_wait ? ID_UNKNOWN : segment->cpu);
	add_task(writing, is_wait && segment->context == WAKE_TASK ? segment->tid : 0,
		 segment->time.end_ns);
	row_end(&writing->database);
}

static void write_wakeup(struct writing *writing, const struct event *event)
{
	static const char *const contexts[] = {[WAKE_TASK] = "task",
					       [WAKE_SOFTIRQ] = "softirq",
					       [WAKE_HARDIRQ] = "hardirq",
					       [WAKE_TIMER] = "timer",
					       [WAKE_SOFT_TIMER] = "timer"};
	struct database *database = &writing->database;
	enum wake_context context = event->wake.context;
	row_begin(database, TABLE_WAKEUPS);
	row_add_number(database, event->time_ns);
	row_add_id(database, event->cpu);
	add_task(writing, event->other_tid, event->time_ns);
	add_task(writing, event->tid, event->time_ns);
	row_add_text(database, context < ARRAY_SIZE(contexts) ? contexts[context] : NULL);
	row_end(database);
}

static void write_frames(struct writing *writing, uint32_t node)
{
	const struct stack_tree *tree = &writing->tree;
	struct database *database = &writing->database;
	uint32_t frames[TREE_DEPTH_MAX];
	for (size_t depth = 0, count = tree_path(tree, node, frames); depth < count; depth++) {
		const struct tree_frame *frame = &tree->frames.items[frames[depth]];
		const struct tree_mapping *mapping = vec_at(&tree->mappings, frame->mapping);
		row_begin(database, TABLE_FRAMES);
		row_add_number(database, node);
		row_add_number(database, depth);
		row_add_text(database, tree_name(tree, frame->name));
		row_add_text(database, tree_name(tree, frame->file));
		row_add_nonzero(database, frame->line);
		row_add_number(database, frame->caller != NO_INDEX);
		row_add_number(database, frame->is_kernel);
		row_add_text(database, tree_name(tree, frame->language));
		row_add_text(database, mapping ? tree_name(tree, mapping->path) : NULL);
		row_end(database);
	}
}

static void write_sample(struct writing *writing, const struct event *event)
{
	struct database *database = &writing->database;
	uint32_t node = tree_add_stack(&writing->tree, 0, &event->stack, event->state);
	if (idmap_mark(&writing->written_stacks, node))
		write_frames(writing, node);
	row_begin(database, TABLE_SAMPLES);
	row_add_number(database, event->time_ns);
	row_add_id(database, event->cpu);
	add_task(writing, event->tid, event->time_ns);
	row_add_nonzero(database, node);
	row_end(database);
}

static void write_span(void *context, const struct stall *span)
{
	struct writing *writing = context;
	begin_interval(writing, TABLE_SPANS, span->tid, stall_time(span));
	row_add_text(&writing->database, span->name);
	row_add_number(&writing->database, span->is_open);
	row_end(&writing->database);
}

static bool on_event(void *context, const struct event *event)
{
	struct writing *writing = context;
	if (event->type == EVENT_GAP)
		return true;
	writing->lacks_memory |= !known_tasks_add(&writing->tasks, event);
	if (!export_has_event(writing->export, event))
		return true;
	writing->export->events++;
	if (event->type == EVENT_WAKING || event->type == EVENT_WAKEUP_NEW)
		write_wakeup(writing, event);
	else if (event->type == EVENT_SAMPLE && source_follows_time(event->sample.source))
		write_sample(writing, event);
	else if (event->type == EVENT_APP)
		writing->lacks_memory |= !span_pairs_add(&writing->spans, event);
	else if (event->type == EVENT_LATENCY + LATENCY_REQUEST)
		writing->lacks_memory |= !slow_requests_add(&writing->requests, event);
	return !writing->lacks_memory && !*writing->database.failure.message;
}

static void write_requests(struct writing *writing)
{
	struct database *database = &writing->database;
	slow_requests_keep_last(&writing->requests, export_end_ns(writing->export));
	vec_each(request, &writing->requests) {
		const struct request_detail *detail = &request->facts.detail;
		begin_interval(writing, TABLE_REQUESTS, request->stall.tid,
			       stall_time(&request->stall));
		row_add_text(database, request->stall.name);
		row_add_nonzero(database, detail->port);
		row_add_text(database, request->facts.path);
		row_add_text(database, endpoint_text(&detail->peer).text);
		row_add_number(database, request_queued_ns(request));
		row_add_text(database, request_outcome_name(detail->outcome));
		row_add_number(database, request_is_held(request));
		row_end(database);
	}
}

static void write_tasks(struct writing *writing)
{
	struct database *database = &writing->database;
	vec_each(task, &writing->tasks.all) {
		row_begin(database, TABLE_TASKS);
		row_add_number(database, (uint64_t)(task - writing->tasks.all.items) + 1);
		row_add_id(database, task->pid);
		row_add_id(database, task->tid);
		row_add_text(database, task->name);
		row_add_text(database, task->process);
		struct recorded_cgroup cgroup = known_task_cgroup(&writing->tasks, task);
		struct cgroup_names names = cgroup_names(cgroup);
		row_add_nonzero(database, task->inner_pid);
		row_add_text(database, cgroup.path);
		row_add_text(database, names.unit);
		row_add_text(database, names.container.id);
		row_add_text(database, names.container.name);
		row_add_text(database, names.container.pod);
		row_add_text(database, names.container.namespace);
		row_end(database);
	}
}

static void add_fields(struct database *database, const struct row_field *field, const void *values)
{
	for (; field->key; field++) {
		if (field->type == ROW_NUMBER)
			row_add_number(database, row_number(values, field));
		else if (field->type == ROW_HEX)
			row_add_text(database, hex_text(row_number(values, field)).text);
		else
			row_add_text(database, row_text(values, field));
	}
	row_end(database);
}

static void write_stall(void *database, const struct stall_row *row)
{
	row_begin(database, TABLE_STALLS);
	add_fields(database, row_fields, row);
	for (size_t i = 0; i < row->link_count; i++) {
		row_begin(database, TABLE_CHAINS);
		row_add_text(database, hex_text(row->id).text);
		row_add_number(database, i);
		add_fields(database, link_fields, &row->links[i]);
	}
}

static void write_recording(struct writing *writing, const interval_list *times)
{
	const struct summary *summary = reader_summary(writing->export->reader);
	struct database *database = &writing->database;
	uint64_t complete_ns = 0, end_ns = export_end_ns(writing->export);
	vec_each(time, times)
		complete_ns += length_of(*time);
	row_begin(database, TABLE_RECORDING);
	row_add_text(database, summary->hostname);
	row_add_text(database, summary->boot_id);
	row_add_text(database, summary->kernel);
	row_add_text(database, summary->reason);
	row_add_number(database, export_start_ns(writing->export));
	row_add_number(database, end_ns);
	row_add_nonzero(database, state_wall_ns(reader_state(writing->export->reader), end_ns));
	row_add_number(database, complete_ns);
	row_end(database);
}

static int write_sqlite(struct export *export, struct error *err)
{
	AUTO_VALUE(writing_clear)
	struct writing writing = {.export = export, .tree.detail = TREE_OF_ADDRESSES};
	AUTO_VEC interval_list times = {0};
	writing.spans = (struct span_pairs){.found = write_span, .context = &writing};
	database_open(&writing.database, export->draft_path);
	if (!complete_times(export->reader, (struct interval){export->from_ns, export->to_ns},
			    &times))
		return fail_memory(err);
	struct history_listener listener = {
		.on_event = on_event, .on_segment = write_state, .context = &writing};
	int r = history_walk(export->reader, &times, &listener, err);
	if (r < 0)
		return r;
	if (writing.lacks_memory || writing.tree.is_out_of_memory)
		return fail_memory(err);
	span_pairs_finish(&writing.spans, reader_state(export->reader), export_end_ns(export));
	write_requests(&writing);
	write_tasks(&writing);
	write_recording(&writing, &times);
	struct error cause;
	/* The events of a file that has lost its summary are still worth having. */
	if (export_each_stall(export, write_stall, &writing.database, &cause) < 0)
		error_set(&export->remark, "it has no stalls: %s", cause.message);
	return database_finish(&writing.database, err);
}

const struct exporter export_sqlite = {.name = "sqlite",
				       .endings = ".sqlite .sqlite3 .db ",
				       .needs_seeking = true,
				       .needs_path = true,
				       .write = write_sqlite};
