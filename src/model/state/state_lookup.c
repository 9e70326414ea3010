/* Answers questions from the tables of `struct state`. */
#include "state_tables.h"

/* How far back to look for a function that encloses a smaller one. */
#define NESTED_SYMBOLS_MAX 4

/* `entries` is a sorted array of structs that begin with an id_period. */
static inline const void *find_period(const void *entries, size_t entry_bytes,
				      const struct idmap *last, uint32_t id, uint64_t time_ns)
{
	size_t high = idmap_get(last, id);
	if (high == NO_INDEX)
		return NULL;
	const struct id_period *found = (const void *)((const char *)entries + high * entry_bytes);
	if (found->from_ns <= time_ns)
		return time_ns < found->until_ns ? found : NULL;
	found = NULL;
	for (size_t low = 0; low < high;) {
		size_t middle = low + (high - low) / 2;
		const struct id_period *at =
			(const void *)((const char *)entries + middle * entry_bytes);
		if (at->id == id && at->from_ns > time_ns) {
			high = middle;
		} else {
			found = at;
			low = middle + 1;
		}
	}
	return found && found->id == id && time_ns < found->until_ns ? found : NULL;
}

const struct thread *state_thread(const struct state *state, uint32_t tid, uint64_t time_ns)
{
	return find_period(state->threads.items, sizeof(struct thread), &state->last_thread, tid,
			   time_ns);
}

const struct thread *state_thread_life(const struct state *state, uint32_t tid, uint64_t time_ns,
				       struct id_period *ret_life)
{
	const struct thread *thread = state_thread(state, tid, time_ns), *first = thread;
	if (!thread)
		return NULL;
	while (!first->is_new && first > state->threads.items && first[-1].period.id == tid)
		first--;
	*ret_life = (struct id_period){.id = tid,
				       .from_ns = first->is_new ? first->period.from_ns : 0,
				       .until_ns = thread->exit_ns ? thread->exit_ns : UINT64_MAX};
	return thread;
}

struct recorded_cgroup state_cgroup(const struct state *state, uint32_t pid, uint64_t time_ns)
{
	const struct thread *first = state_thread(state, pid, time_ns);
	const struct stored_cgroup *cgroup =
		first ? vec_at(&state->cgroups, first->cgroup - 1U) : NULL;
	return cgroup ? cgroup->names : (struct recorded_cgroup){0};
}

const struct mapped_file *state_file(const struct state *state, uint64_t id)
{
	return state_file_at(state, idmap_get(&state->file_by_id, id));
}

const struct unnamed_facts *state_unnamed_at(const struct state *state, size_t index)
{
	return vec_at(&state->unnamed, index);
}

const struct bytes *state_records(const struct state *state)
{
	return &state->records;
}

const struct symbol *state_symbol_at(const struct state *state, size_t index)
{
	return vec_at(&state->symbols, index);
}

const struct mapped_file *state_file_at(const struct state *state, size_t index)
{
	return vec_at(&state->files, index);
}

static const struct mapping *find_mapping(const struct state *state, const mapping_list *list,
					  uint64_t address, uint64_t time_ns)
{
	for (size_t i = list->count; i-- > 0;) {
		const struct mapping *mapping = &state->mappings.items[list->items[i]];
		if (address - mapping->start < mapping->bytes && mapping->from_ns <= time_ns)
			return mapping;
	}
	return NULL;
}

struct place state_user_place(const struct state *state, uint32_t pid, uint64_t address,
			      uint64_t time_ns)
{
	const struct space *space = find_period(state->spaces.items, sizeof(struct space),
						&state->last_space, pid, time_ns);
	if (!space)
		return (struct place){0};
	const struct mapping *mapping = find_mapping(state, &space->own, address, time_ns);
	if (!mapping && space->inherited != NO_INDEX)
		mapping =
			find_mapping(state, &state->sets.items[space->inherited], address, time_ns);
	if (!mapping)
		return (struct place){0};
	return (struct place){
		.mapped = true,
		.mapping_start = mapping->start,
		.mapping_end = mapping->start + mapping->bytes,
		.file = state_file(state, mapping->file_id),
		.offset = address - mapping->start + mapping->offset,
	};
}

struct place state_kernel_place(const struct state *state, uint64_t address)
{
	return (struct place){
		.mapped = true,
		.file = state_file(state, KERNEL_FILE_ID),
		.offset = address,
	};
}

const struct symbol *state_symbol(const struct state *state, uint64_t file_id, uint64_t offset,
				  uint64_t time_ns)
{
	const struct symbol *all = state->symbols.items;
	size_t after = bisect(i, 0, state->symbols.count,
			      all[i].file_id < file_id ||
				      (all[i].file_id == file_id && all[i].start <= offset));
	for (size_t back = 1; back <= NESTED_SYMBOLS_MAX && back <= after; back++) {
		const struct symbol *symbol = &all[after - back];
		if (symbol->file_id == file_id && offset - symbol->start < symbol->bytes)
			return symbol->from_ns <= time_ns ? symbol : NULL;
	}
	return file_id == KERNEL_FILE_ID ? modules_find_symbol(state, offset, time_ns) : NULL;
}

uint32_t state_outer_tid(const struct state *state, uint32_t pid, uint32_t inner_tid,
			 uint64_t time_ns)
{
	uint32_t tid = idmap_get(&state->tid_by_inner, (uint64_t)pid << 32 | inner_tid);
	const struct thread *thread = state_thread(state, tid, time_ns);
	return thread && thread->pid == pid && thread->inner_tid == inner_tid ? tid : ID_UNKNOWN;
}

const struct program *state_program_at(const struct state *state, size_t index)
{
	return vec_at(&state->programs, index);
}

const struct program *state_program(const struct state *state, uint64_t ring_id)
{
	return state_program_at(state, idmap_get(&state->program_by_ring, ring_id));
}

const struct definition *state_definition_at(const struct state *state, size_t index)
{
	return vec_at(&state->definitions, index);
}

const struct definition *state_definition(const struct state *state, uint64_t ring_id, uint32_t id)
{
	const struct definition *found =
		state_definition_at(state, idmap_get(&state->definition_by_id, ring_id + id));
	return found && found->ring_id == ring_id ? found : NULL;
}

const struct thread_stack *state_stack_at(const struct state *state, size_t index)
{
	return vec_at(&state->stacks, index);
}

size_t state_stack_count(const struct state *state)
{
	return state->stacks.count;
}

const struct saved_segment *state_segment_at(const struct state *state, size_t index)
{
	return vec_at(&state->segments, index);
}

const struct offender *state_offender_at(const struct state *state, size_t index)
{
	return vec_at(&state->offenders, index);
}

const struct recorded_service *state_service_at(const struct state *state, size_t index)
{
	return vec_at(&state->services, index);
}

const struct slab_cache *state_slab_cache_at(const struct state *state, size_t index)
{
	return vec_at(&state->slab_caches, index);
}

const struct trace_catalog *state_trace_catalog(const struct state *state)
{
	return &state->trace_catalog;
}

const struct profile_facts *state_profile(const struct state *state, enum latency_kind kind)
{
	vec_each(profile, &state->profiles)
		if (profile->kind == kind)
			return profile;
	return NULL;
}

uint64_t state_wall_ns(const struct state *state, uint64_t time_ns)
{
	size_t after = bisect(i, 0, state->clocks.count, state->clocks.items[i].time_ns <= time_ns);
	if (!after || (after < state->clocks.count &&
		       time_ns > state->clocks.items[after].clock.unsure_from_ns))
		return 0;
	const struct state_record *pair = &state->clocks.items[after - 1];
	return pair->clock.wall_ns + (time_ns - pair->time_ns);
}

bool state_time_of_wall(const struct state *state, uint64_t wall_ns, uint64_t *ret_ns)
{
	/* A clock that was set back may show a time only after first having been past it. */
	bool found = false;
	for (size_t i = 0; i < state->clocks.count; i++) {
		const struct state_record *pair = &state->clocks.items[i];
		uint64_t end_ns = i + 1 < state->clocks.count ? pair[1].time_ns : UINT64_MAX;
		if (wall_ns < pair->clock.wall_ns) {
			if (!found)
				*ret_ns = pair->time_ns;
			found = true;
		} else if (wall_ns - pair->clock.wall_ns < end_ns - pair->time_ns) {
			*ret_ns = pair->time_ns + (wall_ns - pair->clock.wall_ns);
			return true;
		}
	}
	return found;
}

void state_lack_symbols(struct state *state, const char *reason)
{
	vec_each(file, &state->files)
		file->no_symbols = reason;
}

struct state_totals state_totals(const struct state *state)
{
	struct state_totals totals = {
		.mappings = state->mappings.count,
		.files = state->files.count,
		.symbols = state->symbols.count + state->module_symbols.count,
		.gaps = state->gaps.count,
		.dropped = state->dropped,
		.resolved_from_ns = state->resolved_from_ns,
	};
	vec_each(thread, &state->threads)
		totals.tasks += thread == state->threads.items || thread->is_new ||
				thread[-1].period.id != thread->period.id;
	vec_each(gap, &state->gaps)
		totals.lost += gap->gap.lost;
	return totals;
}

const struct stack *state_stack_of_wait(const struct state *state, uint32_t tid, uint64_t start_ns,
					uint64_t end_ns)
{
	size_t index =
		bisect(i, 0, state_stack_count(state),
		       (COMPARE(state_stack_at(state, i)->facts.tid, tid)
				?: COMPARE(state_stack_at(state, i)->stack.time_ns, start_ns)) < 0);
	const struct thread_stack *seen = state_stack_at(state, index);
	return seen && seen->facts.tid == tid && seen->facts.since_ns &&
			       seen->stack.time_ns <= end_ns
		       ? &seen->stack
		       : NULL;
}
