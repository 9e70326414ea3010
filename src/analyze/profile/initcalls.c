#include "initcalls.h"

#define START_EVENT "initcall:initcall_start"
#define FINISH_EVENT "initcall:initcall_finish"
#define INIT_TID 1

struct search {
	struct initcalls *found;
	const struct summary *first; /* of the earliest file */
	struct idmap open_by_tid, module_by_tid;
	const char *level;
	bool failed;
};

static void search_clear(struct search *search)
{
	idmap_clear(&search->open_by_tid);
	idmap_clear(&search->module_by_tid);
}

static uint32_t number_of(struct search *search, const char *text)
{
	uint32_t number = text ? name_table_add(&search->found->names, text) : NO_INDEX;
	search->failed |= text && number == NO_INDEX;
	return number;
}

static const char *keep(struct search *search, const char *text)
{
	return name_table_at(&search->found->names, number_of(search, text));
}

static void on_start(struct search *search, const struct event *event)
{
	struct initcall call = {
		.address = event_number(event, "func", 0), event->time_ns, .is_open = true};
	const struct symbol *symbol =
		state_symbol(event->state, KERNEL_FILE_ID, call.address, event->time_ns);
	call.function = keep(search, symbol ? symbol->name : NULL);
	/* The function's name may be gone, but the thread has just loaded its module. */
	uint32_t loaded = idmap_remove(&search->module_by_tid, event->tid);
	call.module = symbol ? keep(search, *symbol->module ? symbol->module : NULL)
			     : name_table_at(&search->found->names, loaded);
	call.level = !call.module && symbol && event->tid <= INIT_TID ? search->level : NULL;
	search->failed |= !idmap_push(&search->open_by_tid, event->tid, &search->found->all, call);
}

static void on_finish(struct search *search, const struct event *event)
{
	uint32_t index = idmap_remove(&search->open_by_tid, event->tid);
	struct initcall *call = vec_at(&search->found->all, index);
	if (!call || call->address != event_number(event, "func", 0))
		return;
	call->is_open = false;
	call->duration_ns = summary_elapsed_ns(search->first, call->start_ns, event->time_ns);
	call->result = (int64_t)event_number(event, "ret", 0);
}

static void on_event(struct search *search, const struct event *event)
{
	struct trace_text room;
	const char *name = event->trace.definition->name;
	if (strcmp(name, START_EVENT) == 0)
		on_start(search, event);
	else if (strcmp(name, FINISH_EVENT) == 0)
		on_finish(search, event);
	else if (strcmp(name, "initcall:initcall_level") == 0)
		search->level = keep(search, event_string(event, "level", &room));
	else if (strcmp(name, "module:module_load") == 0)
		search->failed |= !idmap_put(&search->module_by_tid, event->tid,
					     number_of(search, event_string(event, "name", &room)));
}

static int longest_first(const void *left, const void *right)
{
	const struct initcall *a = left, *b = right;
	return COMPARE(b->duration_ns, a->duration_ns) ?: COMPARE(a->start_ns, b->start_ns);
}

int initcalls_find(struct reader *reader, struct initcalls *found, struct error *err)
{
	const struct trace_catalog *catalog = state_trace_catalog(reader_state(reader));
	if (!trace_definition_named(catalog, START_EVENT) ||
	    !trace_definition_named(catalog, FINISH_EVENT))
		return 0;
	AUTO_VALUE(search_clear)
	struct search search = {found, &reader_parts(reader)->all.items[0]->summary};
	reader_rewind(reader, 1U << STREAM_TRACE);
	reader_mark_gaps(reader);
	const struct event *event;
	uint64_t gap_ns = 0;
	int r;
	while ((r = reader_next(reader, &event, err)) == 0 && event && !search.failed) {
		if (event->type == EVENT_TRACE)
			on_event(&search, event);
		else if (event->type == EVENT_GAP)
			gap_ns = event->time_ns;
	}
	size_t kept = 0;
	vec_each(call, &found->all) {
		if (call->is_open)
			call->duration_ns = reader_extent(reader).end_ns - call->start_ns;
		/* Its end may have been in a gap. */
		if (!call->is_open || call->start_ns >= gap_ns)
			found->all.items[kept++] = *call;
	}
	found->all.count = kept;
	vec_sort(&found->all, longest_first);
	return search.failed ? fail_memory(err) : r;
}

void initcalls_clear(struct initcalls *found)
{
	vec_clear(&found->all);
	name_table_clear(&found->names);
}
