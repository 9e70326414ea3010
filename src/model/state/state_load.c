/* Makes a `struct state` of records, with its tables sorted for look-ups, and frees it. */
#include "output.h"
#include "state_tables.h"

/* No record says that a process ended: it has when its last thread has. */
static void find_ends(struct state *state)
{
	vec_each(space, &state->spaces) {
		bool last = space->period.until_ns == UINT64_MAX;
		space->ended_ns = last ? space->period.from_ns : space->period.until_ns;
		if (last && space->own.count)
			space->ended_ns =
				state->mappings.items[space->own.items[space->own.count - 1]]
					.from_ns;
	}
	vec_each(thread, &state->threads) {
		uint32_t index = idmap_get(&state->last_space, thread->pid);
		struct space *space = vec_at(&state->spaces, index);
		thread->ended_ns = thread->period.until_ns;
		if (thread->exit_ns)
			thread->ended_ns = LESSER(thread->ended_ns, thread->exit_ns);
		if (!space)
			continue;
		/* A thread that calls exec takes the leader's tid, and its own ends unannounced. */
		if (space->declared && thread->period.id != thread->pid &&
		    space->period.from_ns > thread->period.from_ns)
			thread->ended_ns = LESSER(thread->ended_ns, space->period.from_ns);
		if (space->period.until_ns == UINT64_MAX)
			space->ended_ns = GREATER(space->ended_ns, thread->ended_ns);
	}
}

static int compare_periods(const void *left, const void *right)
{
	const struct id_period *a = left, *b = right;
	return COMPARE(a->id, b->id) ?: COMPARE(a->order, b->order);
}

static int compare_symbols(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;
	return COMPARE(a->file_id, b->file_id) ?: COMPARE(a->start, b->start);
}

static int compare_stacks(const void *left, const void *right)
{
	const struct thread_stack *a = left, *b = right;
	return COMPARE(a->facts.tid, b->facts.tid) ?: COMPARE(a->stack.time_ns, b->stack.time_ns);
}

static int compare_unnamed(const void *left, const void *right)
{
	const struct unnamed_facts *a = left, *b = right;
	return COMPARE(a->file_id, b->file_id) ?: COMPARE(b->address, a->address);
}

static bool sort_tables(struct state *state)
{
	/* While they are in time order, so that the latest holder of an id wins. */
	vec_each(thread, &state->threads)
		if (thread->inner_tid && !idmap_put(&state->tid_by_inner,
						    (uint64_t)thread->pid << 32 | thread->inner_tid,
						    thread->period.id % TID_LIMIT))
			return false;
	vec_sort(&state->threads, compare_periods);
	vec_sort(&state->spaces, compare_periods);
	vec_sort(&state->symbols, compare_symbols);
	vec_sort(&state->stacks, compare_stacks);
	vec_sort(&state->notes, notes_compare);
	vec_sort(&state->unnamed, compare_unnamed);
	for (uint32_t i = 0; i < state->threads.count; i++)
		if (!idmap_put(&state->last_thread, state->threads.items[i].period.id, i))
			return false;
	for (uint32_t i = 0; i < state->spaces.count; i++)
		if (!idmap_put(&state->last_space, state->spaces.items[i].period.id, i))
			return false;
	return true;
}

int state_load(struct bytes *records, uint64_t settled_ns, struct state **ret, struct error *err)
{
	AUTO(state_free) struct state *state = calloc(1, sizeof(*state));
	if (!state || records->failed) {
		bytes_clear(records);
		return fail_memory(err);
	}
	state->records = *records;
	*records = (struct bytes){0};
	int r = state_replay(state, settled_ns);
	if (r == -EBADMSG)
		return fail(err, r, "a state record is malformed");
	if (r < 0)
		return fail_memory(err);
	find_ends(state);
	modules_finish(state);
	trace_catalog_finish(&state->trace_catalog);
	if (!sort_tables(state) || !locations_finish(state))
		return fail_memory(err);
	*ret = TAKE(state);
	return 0;
}

void state_free(struct state *state)
{
	if (!state)
		return;
	vec_each(space, &state->spaces)
		vec_clear(&space->own);
	vec_each(set, &state->sets)
		vec_clear(set);
	bytes_clear(&state->records);
	vec_clear(&state->unsettled);
	vec_clear(&state->threads);
	vec_clear(&state->spaces);
	vec_clear(&state->mappings);
	vec_clear(&state->sets);
	vec_clear(&state->files);
	vec_clear(&state->cgroups);
	idmap_clear(&state->cgroup_by_id);
	vec_clear(&state->symbols);
	vec_clear(&state->module_symbols);
	vec_clear(&state->module_changes);
	vec_clear(&state->locations);
	idmap_clear(&state->location_by_id);
	idmap_clear(&state->location_by_code);
	vec_clear(&state->slab_caches);
	trace_catalog_clear(&state->trace_catalog);
	vec_clear(&state->programs);
	vec_clear(&state->definitions);
	vec_clear(&state->stacks);
	vec_clear(&state->notes);
	vec_clear(&state->unnamed);
	vec_clear(&state->segments);
	vec_clear(&state->offenders);
	vec_clear(&state->profiles);
	vec_clear(&state->services);
	idmap_clear(&state->program_by_ring);
	idmap_clear(&state->definition_by_id);
	idmap_clear(&state->tid_by_inner);
	vec_clear(&state->gaps);
	vec_clear(&state->clocks);
	idmap_clear(&state->last_thread);
	idmap_clear(&state->last_space);
	idmap_clear(&state->file_by_id);
	free(state);
}
