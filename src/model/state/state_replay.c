/* Builds the tables of `struct state` by applying records in time order. */
#include "output.h"
#include "state_tables.h"

/* How many of a process's newest mappings a new one is compared with, to find what it hides. */
#define RECENT_MAPPINGS 64
/* Keeps the cost linear when a process maps and forks in turn. Past it, children inherit nothing.
 */
#define INHERITED_TOTAL_MAX (1U << 20)

struct replay {
	struct state *state;
	uint64_t blind_until_ns;
	/* Entries from before the latest gap are void. */
	size_t threads_void, spaces_void;
	size_t inherited_total;
};

static struct thread *current_thread(struct replay *replay, uint32_t tid)
{
	uint32_t index = idmap_get(&replay->state->last_thread, tid);
	if (index == NO_INDEX || index < replay->threads_void)
		return NULL;
	return &replay->state->threads.items[index];
}

static struct space *current_space(struct replay *replay, uint32_t pid)
{
	uint32_t index = idmap_get(&replay->state->last_space, pid);
	if (index == NO_INDEX || (index < replay->spaces_void && pid < TEMPLATE_PID_BASE))
		return NULL;
	return &replay->state->spaces.items[index];
}

static bool same_task(const struct thread *a, const struct thread *b)
{
	return !b->is_new && !a->exit_ns && a->pid == b->pid && a->named == b->named &&
	       strcmp(a->name, b->name) == 0;
}

/* A task found unchanged after a gap had its name during the gap too, but perhaps another cgroup.
 */
static bool bridge_gap(struct state *state, struct thread *before, uint64_t until_ns)
{
	if (!before->cgroup) {
		before->period.until_ns = until_ns;
		return true;
	}
	struct thread during = *before;
	during.period = (struct id_period){before->period.id, (uint32_t)state->threads.count,
					   before->period.until_ns, until_ns};
	during.is_new = false;
	during.cgroup = 0;
	return vec_push(&state->threads, during);
}

/* What a record of a task's new name does not say again. */
static void carry_over(struct thread *thread, const struct thread *before, bool across_gap)
{
	if (!thread->parent_pid && before->pid == thread->pid)
		thread->parent_pid = before->parent_pid;
	if (!thread->inner_tid && !across_gap && !before->exit_ns)
		thread->inner_tid = before->inner_tid;
	if (!across_gap)
		thread->cgroup = before->cgroup;
}

static bool apply_thread(struct replay *replay, const struct state_record *record)
{
	struct state *state = replay->state;
	uint32_t tid = record->thread.tid;
	struct thread thread = {
		.period = {.id = tid, .from_ns = record->time_ns, .until_ns = UINT64_MAX},
		.pid = record->thread.pid,
		.parent_pid = record->thread.parent_pid,
		.inner_tid = record->thread.inner_tid,
		.is_new = record->thread.flags & THREAD_NEW,
	};
	const char *name = record->text[0];
	if (record->thread.flags & THREAD_INHERITS) {
		const struct thread *creator = current_thread(replay, record->thread.parent_tid);
		name = creator && creator->named ? creator->name : NULL;
	}
	if (name) {
		thread.named = true;
		thread.name_length = (uint8_t)strnlen(name, sizeof(thread.name) - 1);
		memcpy(thread.name, name, thread.name_length);
		thread.plain = text_is_plain(thread.name);
	}

	const struct thread *parent = thread.is_new && tid == thread.pid
					      ? current_thread(replay, thread.parent_pid)
					      : NULL;
	thread.cgroup = parent ? parent->cgroup : 0;

	uint32_t index = idmap_get(&state->last_thread, tid);
	struct thread *before = vec_at(&state->threads, index);
	if (before) {
		bool across_gap = index < replay->threads_void;
		bool same = same_task(before, &thread);
		if (same && !across_gap)
			return true;
		if (!across_gap)
			before->period.until_ns = record->time_ns;
		if (!thread.is_new)
			carry_over(&thread, before, across_gap);
		if (same && !bridge_gap(state, before, record->time_ns))
			return false;
	}
	thread.period.order = (uint32_t)state->threads.count;
	return idmap_push(&state->last_thread, tid, &state->threads, thread);
}

static bool apply_member(struct replay *replay, const struct state_record *record)
{
	struct state *state = replay->state;
	struct thread *before = current_thread(replay, record->member.pid);
	uint32_t cgroup = idmap_get(&state->cgroup_by_id, record->member.cgroup_id) + 1;
	if (!before || before->exit_ns || before->cgroup == cgroup)
		return true;
	/* A process that was found running is looked at again for its cgroup a moment later. */
	if ((!before->cgroup && record->member.was_seen) ||
	    before->period.from_ns == record->time_ns) {
		before->cgroup = cgroup;
		return true;
	}
	struct thread moved = *before;
	moved.period.order = (uint32_t)state->threads.count;
	moved.period.from_ns = before->period.until_ns = record->time_ns;
	moved.is_new = false;
	moved.cgroup = cgroup;
	return idmap_push(&state->last_thread, moved.period.id, &state->threads, moved);
}

static bool hides(const struct mapping *top, const struct mapping *below)
{
	return below->start >= top->start && below->bytes <= top->bytes &&
	       below->start - top->start <= top->bytes - below->bytes;
}

static bool overlap(const struct mapping *a, const struct mapping *b)
{
	return a->start - b->start < b->bytes || b->start - a->start < a->bytes;
}

static size_t first_recent(const mapping_list *list)
{
	return list->count > RECENT_MAPPINGS ? list->count - RECENT_MAPPINGS : 0;
}

static bool hidden_by_recent(const struct state *state, const mapping_list *list, uint32_t index)
{
	for (size_t i = first_recent(list); i < list->count; i++)
		if (hides(&state->mappings.items[list->items[i]], &state->mappings.items[index]))
			return true;
	return false;
}

static bool list_visible(const struct state *state, const struct space *space, mapping_list *set)
{
	if (space->inherited != NO_INDEX)
		vec_each(index, &state->sets.items[space->inherited])
			if (!hidden_by_recent(state, &space->own, *index) && !vec_push(set, *index))
				return false;
	vec_each(index, &space->own)
		if (state->mappings.items[*index].covered_ns == UINT64_MAX &&
		    !vec_push(set, *index))
			return false;
	return true;
}

/* Makes the set that children share until the process maps something more. */
static bool share_with_children(struct replay *replay, struct space *space)
{
	struct state *state = replay->state;
	if (!space->own.count)
		space->for_children = space->inherited;
	if (!space->own.count || space->for_children != NO_INDEX ||
	    replay->inherited_total > INHERITED_TOTAL_MAX)
		return true;
	mapping_list set = {0};
	if (!list_visible(state, space, &set) || !vec_push(&state->sets, set)) {
		vec_clear(&set);
		return false;
	}
	replay->inherited_total += set.count + space->own.count;
	space->for_children = (uint32_t)state->sets.count - 1;
	return true;
}

static struct space *begin_space(struct replay *replay, uint32_t pid, uint64_t time_ns)
{
	struct state *state = replay->state;
	struct space *before = current_space(replay, pid);
	if (before)
		before->period.until_ns = time_ns;
	struct space space = {
		.period = {.id = pid,
			   .order = (uint32_t)state->spaces.count,
			   .from_ns = time_ns,
			   .until_ns = UINT64_MAX},
		.inherited = NO_INDEX,
		.for_children = NO_INDEX,
	};
	if (!idmap_push(&state->last_space, pid, &state->spaces, space))
		return NULL;
	return &state->spaces.items[space.period.order];
}

static bool apply_space(struct replay *replay, const struct state_record *record)
{
	struct space *source =
		record->space.source_pid ? current_space(replay, record->space.source_pid) : NULL;
	if (source && !share_with_children(replay, source))
		return false;
	uint32_t inherited = source ? source->for_children : NO_INDEX;
	struct space *space = begin_space(replay, record->space.pid, record->time_ns);
	if (!space)
		return false;
	space->inherited = inherited;
	space->declared = true;
	return true;
}

/* A compiler at run time makes the same memory executable again and again. */
static bool changes_nothing(const struct state *state, const mapping_list *list,
			    const struct mapping *new)
{
	for (size_t i = list->count; i-- > first_recent(list);) {
		const struct mapping *old = &state->mappings.items[list->items[i]];
		if (overlap(old, new))
			return hides(old, new) && old->file_id == new->file_id &&
			       (new->file_id == ANONYMOUS_FILE_ID ||
				old->offset - old->start == new->offset - new->start);
	}
	return false;
}

static bool apply_mapping(struct replay *replay, const struct state_record *record)
{
	struct state *state = replay->state;
	struct space *space = current_space(replay, record->mapping.pid);
	if (!space)
		space = begin_space(replay, record->mapping.pid, record->time_ns);
	if (!space)
		return false;
	struct mapping mapping = {
		.start = record->mapping.start,
		.bytes = record->mapping.bytes,
		.offset = record->mapping.offset,
		.file_id = record->mapping.file_id,
		.from_ns = record->time_ns,
		.covered_ns = UINT64_MAX,
	};
	if (changes_nothing(state, &space->own, &mapping))
		return true;
	for (size_t i = first_recent(&space->own); i < space->own.count; i++) {
		struct mapping *old = &state->mappings.items[space->own.items[i]];
		if (old->covered_ns == UINT64_MAX && hides(&mapping, old))
			old->covered_ns = record->time_ns;
	}
	space->for_children = NO_INDEX;
	return vec_push(&space->own, (uint32_t)state->mappings.count) &&
	       vec_push(&state->mappings, mapping);
}

static void cut_short(struct id_period *period, uint64_t time_ns)
{
	period->until_ns = LESSER(period->until_ns, time_ns);
}

static bool apply_gap(struct replay *replay, const struct state_record *record)
{
	struct state *state = replay->state;
	for (; replay->threads_void < state->threads.count; replay->threads_void++)
		cut_short(&state->threads.items[replay->threads_void].period, record->time_ns);
	for (; replay->spaces_void < state->spaces.count; replay->spaces_void++)
		cut_short(&state->spaces.items[replay->spaces_void].period, record->time_ns);
	replay->blind_until_ns = GREATER(replay->blind_until_ns, record->gap.until_ns);
	return vec_push(&state->gaps, *record);
}

static bool apply_timed(struct replay *replay, const struct state_record *record)
{
	if (record->type == STATE_GAP)
		return apply_gap(replay, record);
	if (record->type == STATE_CLOCK)
		return vec_push(&replay->state->clocks, *record);
	/* A record that was lost may have undone what this one says. */
	if (record->time_ns < replay->blind_until_ns)
		return true;
	if (record->type == STATE_THREAD)
		return apply_thread(replay, record);
	if (record->type == STATE_SPACE)
		return apply_space(replay, record);
	if (record->type == STATE_MAPPING)
		return apply_mapping(replay, record);
	if (record->type == STATE_MEMBER)
		return apply_member(replay, record);
	struct thread *thread = current_thread(
		replay, record->type == STATE_EXIT ? record->exit.tid : record->inner.tid);
	if (thread && !thread->exit_ns && record->type == STATE_INNER_TID)
		thread->inner_tid = record->inner.inner_tid;
	else if (thread && !thread->exit_ns)
		thread->exit_ns = record->time_ns;
	return true;
}

static bool define_file(struct state *state, const struct state_record *record)
{
	uint32_t index = idmap_get(&state->file_by_id, record->file.id);
	if (index != NO_INDEX) {
		struct mapped_file *file = &state->files.items[index];
		file->seen_ns = LESSER(file->seen_ns, record->time_ns);
		return true;
	}
	struct mapped_file file = {
		.identity = record->file, .seen_ns = record->time_ns, .path = record->text[0]};
	return idmap_push(&state->file_by_id, record->file.id, &state->files, file);
}

/* A container's names are found some time after its cgroup. */
static bool define_cgroup(struct state *state, const struct state_record *record)
{
	struct stored_cgroup new = {record->cgroup.id, {record->text[0], record->text[1]}};
	uint32_t index = idmap_intern(&state->cgroup_by_id, new.id, &state->cgroups, new);
	if (index != NO_INDEX && *new.names.found)
		state->cgroups.items[index] = new;
	return index != NO_INDEX;
}

/* Splits the names where they lie, in the state's own copy of the record. */
static bool define_event(struct state *state, const struct state_record *record)
{
	struct definition definition = {.ring_id = record->definition.ring_id,
					.id = record->definition.id,
					.shape = record->definition.shape,
					.name = record->text[0]};
	char *names = (char *)record->text[1];
	for (unsigned i = 0; shape_type(definition.shape, i); i++)
		definition.fields[i] = strsep(&names, "\n");
	if (!names || shape_kind(definition.shape) >= APP_KIND_END)
		return true;
	return idmap_push(&state->definition_by_id, definition.ring_id + definition.id,
			  &state->definitions, definition);
}

struct stack stack_of_record(const struct state_record *record, uint32_t pid)
{
	return (struct stack){.frames = record->frames,
			      .time_ns = record->time_ns,
			      .pid = pid,
			      .kernel_frames = record->kernel_frames,
			      .user_frames = record->user_frames,
			      .from_tracepoint = true,
			      .located_frames = record->located_frames};
}

static void complete_stack(struct state *state, const struct state_record *record)
{
	struct thread_stack *last = vec_at(&state->stacks, state->stacks.count - 1);
	if (!last || last->facts.tid != record->awaited.tid ||
	    last->stack.time_ns != record->time_ns)
		return;
	last->socket = record->awaited.socket;
	last->file = *record->text[0] ? record->text[0] : NULL;
}

struct due {
	uint64_t time_ns;
	size_t offset;
};
typedef VEC(struct due) queue;

/* Applies a record whose order does not matter, and queues any other to be applied in time order.
 */
static bool apply_or_queue(struct state *state, const struct state_record *record, size_t offset,
			   uint64_t settled_ns, queue *timed)
{
	uint32_t index;
	switch (record->type) {
	case STATE_FILE:
		return define_file(state, record);
	case STATE_CGROUP:
		return define_cgroup(state, record);
	case STATE_DEFINITION:
		return define_event(state, record);
	case STATE_PROGRAM:
		return idmap_push(&state->program_by_ring, record->program.ring_id,
				  &state->programs,
				  (struct program){record->program,
						   *record->text[0] ? record->text[0] : NULL});
	case STATE_STACK:
		return vec_push(&state->stacks,
				(struct thread_stack){record->stack,
						      stack_of_record(record, record->stack.pid)});
	case STATE_AWAITED:
		complete_stack(state, record);
		return true;
	case STATE_NOTE:
		return vec_push(&state->notes,
				(struct note){record->note, record->time_ns, record->text[0]});
	case STATE_UNNAMED:
		return vec_push(&state->unnamed, record->unnamed);
	case STATE_SEGMENT:
		return vec_push(&state->segments,
				(struct saved_segment){record->time_ns, record->segment});
	case STATE_PROFILE:
		return vec_push(&state->profiles, record->profile);
	case STATE_OFFENDER:
		return vec_push(&state->offenders,
				(struct offender){record->offender, record->text[0],
						  record->text[1],
						  stack_of_record(record, record->offender.pid)});
	case STATE_SERVICE:
		return vec_push(&state->services,
				(struct recorded_service){.facts = record->service,
							  .process = record->text[0],
							  .path = record->text[1],
							  .container = record->text[2]});
	case STATE_HORIZON:
		state->resolved_from_ns = GREATER(state->resolved_from_ns, record->time_ns);
		state->dropped += record->horizon.dropped;
		return true;
	case STATE_TRACE_EVENT:
	case STATE_TRACE_FIELD:
	case STATE_PROBE:
	case STATE_LABEL:
		return trace_catalog_add(&state->trace_catalog, record);
	case STATE_SLAB_CACHE:
		return vec_push(&state->slab_caches,
				(struct slab_cache){record->text[0], record->slab_cache.objects,
						    record->slab_cache.object_bytes});
	case STATE_MODULE:
	case STATE_PAST_SYMBOL:
		return modules_add(state, record);
	case STATE_SYMBOL:
		if (record->symbol.file_id == KERNEL_FILE_ID && *record->text[1])
			return modules_add(state, record);
		return vec_push(&state->symbols,
				(struct symbol){record->symbol.file_id, record->symbol.start,
						record->symbol.bytes, record->time_ns,
						record->text[0], record->text[1], UINT64_MAX});
	case STATE_LOCATION:
	case STATE_CODE_LOCATION:
		return locations_add(state, record);
	case STATE_NO_SYMBOLS:
		index = idmap_get(&state->file_by_id, record->no_symbols.file_id);
		if (index != NO_INDEX)
			state->files.items[index].no_symbols = record->text[0];
		return true;
	default:
		if (record->time_ns > settled_ns)
			return vec_push(&state->unsettled, offset);
		return vec_push(timed, (struct due){record->time_ns, offset});
	}
}

static int compare_due(const void *left, const void *right)
{
	const struct due *a = left, *b = right;
	return COMPARE(a->time_ns, b->time_ns) ?: COMPARE(a->offset, b->offset);
}

int state_replay(struct state *state, uint64_t settled_ns)
{
	AUTO_VEC queue timed = {0};
	struct cursor records = cursor_over(state->records.data, state->records.size);
	struct state_record record;
	int r;
	for (size_t at = 0; (r = state_record_next(&records, &record)) > 0; at = records.offset)
		if (!apply_or_queue(state, &record, at, settled_ns, &timed))
			return -ENOMEM;
	if (r < 0)
		return -EBADMSG;
	vec_sort(&timed, compare_due);
	struct replay replay = {.state = state};
	vec_each(due, &timed) {
		records.offset = due->offset;
		if (state_record_next(&records, &record) > 0 && !apply_timed(&replay, &record))
			return -ENOMEM;
	}
	return 0;
}
