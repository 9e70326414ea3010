#include "state_squash.h"

#include "state_tables.h"
#include "units.h"

/* A task goes on running for a while after its exit is announced. */
#define LINGER_NS (5 * NS_PER_S)
/* Also bounds the cost of looking up an address. */
#define MAPPINGS_PER_PROCESS_MAX 8192

struct plan {
	uint64_t horizon_ns; /* what ended before this is left out */
	size_t mappings_per_process;
	uint32_t id_limit; /* tasks from this id up are left out */
};

/* A JIT can make more mappings than fit. The older of those that hide no file are left out first.
 */
struct thinning {
	VEC(struct address_range { uint64_t start, end; }) files;
	size_t first_kept;
};

struct squash {
	const struct state *state;
	const struct squash_request *request;
	struct plan plan;
	bool *file_used, *set_used, *cgroup_used;
	struct bytes *records; /* NULL while only measuring */
	size_t pages, page_used;
	uint64_t dropped;
};

static void emit(struct squash *squash, const struct state_record *record)
{
	size_t size = state_record_bytes(record);
	if (!squash->pages || squash->page_used + size > PAGE_DATA_BYTES) {
		squash->pages++;
		squash->page_used = 0;
	}
	squash->page_used += size;
	if (squash->records)
		state_record_append(squash->records, record);
}

static void emit_file(struct squash *squash, uint64_t id)
{
	uint32_t index = idmap_get(&squash->state->file_by_id, id);
	if (index == NO_INDEX || squash->file_used[index])
		return;
	squash->file_used[index] = true;
	const struct mapped_file *file = &squash->state->files.items[index];
	emit(squash, &(struct state_record){.type = STATE_FILE,
					    .time_ns = file->seen_ns,
					    .file = file->identity,
					    .text = {file->path}});
}

/* Returns its id, or 0 if there is none with this index. */
static uint64_t emit_cgroup(struct squash *squash, uint32_t index)
{
	const struct stored_cgroup *cgroup = vec_at(&squash->state->cgroups, index);
	if (!cgroup)
		return 0;
	if (!squash->cgroup_used[index])
		emit(squash,
		     &(struct state_record){.type = STATE_CGROUP,
					    .cgroup = {cgroup->id},
					    .text = {cgroup->names.path, cgroup->names.found}});
	squash->cgroup_used[index] = true;
	return cgroup->id;
}

static void emit_thread(struct squash *squash, const struct thread *thread)
{
	if (thread->ended_ns < squash->plan.horizon_ns)
		return;
	uint32_t tid = thread->period.id;
	if (tid >= squash->plan.id_limit) {
		squash->dropped++;
		return;
	}
	uint32_t flags = (thread->is_new ? THREAD_NEW : 0) | (thread->named ? 0 : THREAD_INHERITS);
	emit(squash, &(struct state_record){.type = STATE_THREAD,
					    .time_ns = thread->period.from_ns,
					    .thread = {.pid = thread->pid,
						       .tid = tid,
						       .parent_pid = thread->parent_pid,
						       .flags = flags,
						       .inner_tid = thread->inner_tid},
					    .text = {thread->name}});
	if (thread->cgroup)
		emit(squash, &(struct state_record){
				     .type = STATE_MEMBER,
				     .time_ns = thread->period.from_ns,
				     .member = {emit_cgroup(squash, thread->cgroup - 1), tid}});
	if (thread->exit_ns)
		emit(squash, &(struct state_record){.type = STATE_EXIT,
						    .time_ns = thread->exit_ns,
						    .exit = {tid}});
}

static void emit_mapping(struct squash *squash, uint32_t pid, const struct mapping *mapping,
			 uint64_t time_ns)
{
	emit_file(squash, mapping->file_id);
	emit(squash, &(struct state_record){.type = STATE_MAPPING,
					    .time_ns = time_ns,
					    .mapping = {.start = mapping->start,
							.bytes = mapping->bytes,
							.offset = mapping->offset,
							.file_id = mapping->file_id,
							.pid = pid}});
}

static int by_start(const void *left, const void *right)
{
	return COMPARE(((const struct address_range *)left)->start,
		       ((const struct address_range *)right)->start);
}

/* Sorted by start. Each end is the highest so far. */
static void list_files(const struct state *state, const mapping_list *list, uint32_t inherited,
		       struct thinning *thinning)
{
	const mapping_list *lists[] = {list, vec_at(&state->sets, inherited)};
	for (size_t i = 0; i < ARRAY_SIZE(lists) && lists[i]; i++) {
		vec_each(index, lists[i]) {
			const struct mapping *mapping = &state->mappings.items[*index];
			if (mapping->file_id != ANONYMOUS_FILE_ID &&
			    !vec_push(&thinning->files,
				      (struct address_range){mapping->start,
							     mapping->start + mapping->bytes}))
				thinning->first_kept = 0;
		}
	}
	vec_sort(&thinning->files, by_start);
	for (size_t i = 1; i < thinning->files.count; i++)
		thinning->files.items[i].end =
			GREATER(thinning->files.items[i].end, thinning->files.items[i - 1].end);
}

/* The result must be freed with AUTO_VEC. */
static struct thinning plan_thinning(const struct squash *squash, const mapping_list *list,
				     uint32_t inherited)
{
	size_t most = squash->plan.mappings_per_process;
	struct thinning thinning = {.first_kept = list->count > most ? list->count - most / 2 : 0};
	if (thinning.first_kept)
		list_files(squash->state, list, inherited, &thinning);
	return thinning;
}

static bool is_thinned(const struct thinning *thinning, size_t index, const struct mapping *mapping)
{
	if (index >= thinning->first_kept || mapping->file_id != ANONYMOUS_FILE_ID)
		return false;
	size_t before = bisect(i, 0, thinning->files.count,
			       thinning->files.items[i].start < mapping->start + mapping->bytes);
	return !before || thinning->files.items[before - 1].end <= mapping->start;
}

/* Of the rest, only the oldest may go: without a newer mapping, an older one below it would show
 * through. */
static void emit_set(struct squash *squash, uint32_t set_index, uint32_t pid, uint64_t time_ns)
{
	const mapping_list *set = &squash->state->sets.items[set_index];
	AUTO_VEC struct thinning thinning = plan_thinning(squash, set, NO_INDEX);
	size_t first = set->count;
	for (size_t kept = 0; first && kept < squash->plan.mappings_per_process; first--)
		kept += !is_thinned(&thinning, first - 1,
				    &squash->state->mappings.items[set->items[first - 1]]);
	squash->dropped += first;
	for (size_t i = first; i < set->count; i++) {
		const struct mapping *mapping = &squash->state->mappings.items[set->items[i]];
		if (!is_thinned(&thinning, i, mapping))
			emit_mapping(squash, pid, mapping, time_ns);
	}
}

/* Processes that inherited the same mappings share one copy of them, under a template's pid. */
static uint32_t emit_template(struct squash *squash, uint32_t set_index)
{
	if (!squash->set_used[set_index])
		emit_set(squash, set_index, TEMPLATE_PID_BASE + set_index, 0);
	squash->set_used[set_index] = true;
	return TEMPLATE_PID_BASE + set_index;
}

struct selection {
	size_t first; /* mappings before this one do not fit */
	/*
	 * When the last of the mappings that are left out was replaced. The others are dated no
	 * earlier, or what lay below it would show through during its time.
	 */
	uint64_t known_from_ns;
};

static struct selection select_mappings(struct squash *squash, const mapping_list *list,
					const struct thinning *thinning)
{
	struct selection selection = {0};
	size_t kept = 0;
	for (size_t i = list->count; i-- > 0;) {
		const struct mapping *mapping = &squash->state->mappings.items[list->items[i]];
		if (mapping->covered_ns < squash->plan.horizon_ns) {
			selection.known_from_ns =
				GREATER(selection.known_from_ns, mapping->covered_ns);
		} else if (!is_thinned(thinning, i, mapping) &&
			   ++kept > squash->plan.mappings_per_process) {
			selection.first = GREATER(selection.first, i + 1);
			squash->dropped++;
		}
	}
	return selection;
}

static void emit_space(struct squash *squash, const struct space *space)
{
	uint32_t pid = space->period.id;
	const struct idmap *wanted = squash->request->mappings_of;
	if (pid >= LESSER(squash->plan.id_limit, TEMPLATE_PID_BASE) ||
	    space->ended_ns < squash->plan.horizon_ns ||
	    (wanted && idmap_get(wanted, pid) == NO_INDEX))
		return;
	AUTO_VEC struct thinning thinning = plan_thinning(squash, &space->own, space->inherited);
	struct selection own = select_mappings(squash, &space->own, &thinning);
	bool inherits = space->inherited != NO_INDEX && !own.first;
	if (space->declared) {
		uint32_t source = inherits && !own.known_from_ns
					  ? emit_template(squash, space->inherited)
					  : 0;
		emit(squash, &(struct state_record){.type = STATE_SPACE,
						    .time_ns = space->period.from_ns,
						    .space = {pid, source}});
	}
	if (inherits && own.known_from_ns)
		emit_set(squash, space->inherited, pid, own.known_from_ns);
	for (size_t i = own.first; i < space->own.count; i++) {
		const struct mapping *mapping = &squash->state->mappings.items[space->own.items[i]];
		if (mapping->covered_ns >= squash->plan.horizon_ns &&
		    !is_thinned(&thinning, i, mapping))
			emit_mapping(squash, pid, mapping,
				     GREATER(mapping->from_ns, own.known_from_ns));
	}
}

/* Under a budget, they may take about a tenth. */
#define BPF_SYMBOLS_PER_PAGE 4

static bool wants_bpf_symbol(const struct squash *squash, const struct symbol *symbol,
			     size_t number)
{
	const struct squash_request *request = squash->request;
	return (!request->max_pages || number < request->max_pages * BPF_SYMBOLS_PER_PAGE) &&
	       (!request->bpf_starts || idmap_get(request->bpf_starts, symbol->start) != NO_INDEX);
}

static void emit_modules(struct squash *squash)
{
	size_t bpf_count = 0;
	const struct state *state = squash->state;
	vec_each(change, &state->module_changes) {
		const struct module_change *next = change + 1;
		bool is_last = next == state->module_changes.items + state->module_changes.count ||
			       strcmp(next->name, change->name) != 0;
		if (change->time_ns >= squash->plan.horizon_ns ||
		    (change->is_loaded && (is_last || next->time_ns >= squash->plan.horizon_ns)))
			emit(squash, &(struct state_record){.type = STATE_MODULE,
							    .time_ns = change->time_ns,
							    .module = {change->is_loaded},
							    .text = {change->name}});
	}
	vec_each(symbol, &state->module_symbols)
		if (symbol->is_past && symbol->until_ns >= squash->plan.horizon_ns &&
		    (strcmp(symbol->module, BPF_MODULE) != 0 ||
		     wants_bpf_symbol(squash, symbol, bpf_count++)))
			emit(squash,
			     &(struct state_record){.type = STATE_PAST_SYMBOL,
						    .time_ns = symbol->from_ns,
						    .past_symbol = {.start = symbol->start,
								    .bytes = symbol->bytes,
								    .until_ns = symbol->until_ns},
						    .text = {symbol->name, symbol->module}});
}

static void emit_unsettled(struct squash *squash)
{
	const struct state *state = squash->state;
	struct cursor records = cursor_over(state->records.data, state->records.size);
	vec_each(offset, &state->unsettled) {
		struct state_record record;
		records.offset = *offset;
		if (state_record_next(&records, &record) <= 0)
			continue;
		if (record.type == STATE_MAPPING)
			emit_file(squash, record.mapping.file_id);
		if (record.type == STATE_MEMBER)
			emit_cgroup(squash,
				    idmap_get(&state->cgroup_by_id, record.member.cgroup_id));
		emit(squash, &record);
	}
}

static void emit_all(struct squash *squash)
{
	const struct state *state = squash->state;
	uint64_t horizon_ns = squash->plan.horizon_ns;
	memset(squash->file_used, 0, state->files.count);
	memset(squash->set_used, 0, state->sets.count);
	memset(squash->cgroup_used, 0, state->cgroups.count);
	squash->pages = 0;
	squash->dropped = state->dropped;

	emit_file(squash, KERNEL_FILE_ID);
	for (size_t i = 0; i < state->clocks.count; i++)
		if (i + 1 == state->clocks.count ||
		    state->clocks.items[i + 1].time_ns >= horizon_ns)
			emit(squash, &state->clocks.items[i]);
	vec_each(gap, &state->gaps)
		if (gap->gap.until_ns >= horizon_ns)
			emit(squash, gap);
	/*
	 * An entry that is left out no longer ends the one before it. That is safe, because the
	 * entries of one id end in the order in which they begin.
	 */
	vec_each(thread, &state->threads)
		emit_thread(squash, thread);
	vec_each(space, &state->spaces)
		emit_space(squash, space);
	emit_modules(squash);
	emit_unsettled(squash);

	uint64_t resolved_from_ns = GREATER(state->resolved_from_ns, horizon_ns);
	if (resolved_from_ns <= squash->request->needed_from_ns)
		resolved_from_ns = 0;
	if (resolved_from_ns || squash->dropped)
		emit(squash, &(struct state_record){.type = STATE_HORIZON,
						    .time_ns = resolved_from_ns,
						    .horizon = {squash->dropped}});
}

static bool fits(struct squash *squash)
{
	emit_all(squash);
	return squash->pages <= squash->request->max_pages;
}

/* A horizon that leaves out all that has ended. */
static uint64_t latest_horizon(const struct state *state)
{
	uint64_t latest_ns = 0;
	vec_each(thread, &state->threads)
		latest_ns = GREATER(latest_ns, GREATER(thread->period.from_ns, thread->exit_ns));
	vec_each(space, &state->spaces)
		latest_ns = GREATER(latest_ns, space->period.from_ns);
	vec_each(mapping, &state->mappings)
		latest_ns = GREATER(latest_ns, mapping->from_ns);
	vec_each(gap, &state->gaps)
		latest_ns = GREATER(latest_ns, gap->gap.until_ns);
	vec_each(pair, &state->clocks)
		latest_ns = GREATER(latest_ns, pair->time_ns);
	vec_each(symbol, &state->module_symbols)
		latest_ns = GREATER(latest_ns, symbol->is_past && symbol->until_ns != UINT64_MAX
						       ? symbol->until_ns
						       : 0);
	vec_each(change, &state->module_changes)
		latest_ns = GREATER(latest_ns, change->time_ns);
	return latest_ns + 1;
}

static bool tighten(struct squash *squash)
{
	struct plan *plan = &squash->plan;
	uint64_t too_early_ns = plan->horizon_ns;
	const uint64_t latest_ns = GREATER(latest_horizon(squash->state), too_early_ns);
	plan->horizon_ns = latest_ns;
	while (!fits(squash)) {
		if (plan->mappings_per_process)
			plan->mappings_per_process /= 2;
		else if (plan->id_limit)
			plan->id_limit /= 2;
		else
			return false;
	}
	/* Stops within a sixteenth of the most history that would fit. */
	uint64_t fitting_ns = latest_ns;
	while (fitting_ns - too_early_ns > (latest_ns - fitting_ns) / 16 + NS_PER_US) {
		plan->horizon_ns = too_early_ns + (fitting_ns - too_early_ns) / 2;
		*(fits(squash) ? &fitting_ns : &too_early_ns) = plan->horizon_ns;
	}
	plan->horizon_ns = fitting_ns;
	return true;
}

int state_squash(const struct state *state, const struct squash_request *request,
		 struct bytes *records, struct error *err)
{
	AUTO_FREE bool *file_used = calloc(state->files.count + 1, sizeof(bool));
	AUTO_FREE bool *set_used = calloc(state->sets.count + 1, sizeof(bool));
	AUTO_FREE bool *cgroup_used = calloc(state->cgroups.count + 1, sizeof(bool));
	if (!file_used || !set_used || !cgroup_used)
		return fail_memory(err);
	struct squash squash = {
		.state = state,
		.request = request,
		.plan = {.horizon_ns = request->needed_from_ns -
				       LESSER(request->needed_from_ns, LINGER_NS),
			 .mappings_per_process = MAPPINGS_PER_PROCESS_MAX,
			 .id_limit = TID_LIMIT},
		.file_used = file_used,
		.set_used = set_used,
		.cgroup_used = cgroup_used,
	};
	if (request->max_pages && !fits(&squash) && !tighten(&squash))
		return fail(err, -ENOSPC, "the newest state records alone exceed the budget");
	squash.records = records;
	emit_all(&squash);
	return records->failed ? fail_memory(err) : 0;
}
