#include "actor.h"

#include "code_owners.h"
#include "formatted.h"

const char *pool_text(struct pool *pool, const char *text)
{
	if (!text)
		return NULL;
	uint32_t number = name_table_add(&pool->texts, text);
	pool->failed |= number == NO_INDEX;
	return name_table_at(&pool->texts, number);
}

static void *pool_copy(struct pool *pool, const void *data, size_t bytes)
{
	void *copy = data ? malloc(GREATER(bytes, 1)) : NULL;
	if (copy && vec_push(&pool->blocks, copy))
		return memcpy(copy, data, bytes);
	free(copy);
	pool->failed |= data != NULL;
	return NULL;
}

void pool_clear(struct pool *pool)
{
	vec_each(block, &pool->blocks)
		free(*block);
	vec_clear(&pool->blocks);
	name_table_clear(&pool->texts);
}

struct actor actor_at(struct pool *pool, const struct state *state, uint32_t tid, uint64_t time_ns)
{
	if (!tid)
		return (struct actor){.comm = "swapper"};
	const struct thread *thread = tid == ID_UNKNOWN ? NULL : state_thread(state, tid, time_ns);
	const struct thread *main = thread ? state_thread(state, thread->pid, time_ns) : NULL;
	const struct note *name =
		thread ? state_note(state, (struct note_facts){NOTE_THREAD_NAME, tid}, time_ns)
		       : NULL;
	struct recorded_cgroup cgroup = state_cgroup(state, thread ? thread->pid : 0, time_ns);
	struct id_period life = {0};
	/* The id may have been another thread's before. */
	if (name)
		state_thread_life(state, tid, time_ns, &life);
	bool is_named = name && name->time_ns >= life.from_ns && name->time_ns <= life.until_ns;
	return (struct actor){
		.name = pool_text(pool, is_named ? name->text : NULL),
		.pid = thread ? thread->pid : ID_UNKNOWN,
		.tid = tid,
		.inner_pid = main ? main->inner_tid : 0,
		.cgroup = {pool_text(pool, cgroup.path), pool_text(pool, cgroup.found)},
		.process = pool_text(pool, main && main->named ? main->name : NULL),
		.comm = pool_text(pool, thread && thread->named ? thread->name : NULL)};
}

/* Replaces all that the frame borrows from its state with copies. The frames after it in its
 * list must have been detached already. */
static void detach(struct frame *frame, struct pool *pool)
{
	struct location *location = pool_copy(pool, frame->location, sizeof(*location));
	struct symbol *symbol = pool_copy(pool, frame->symbol, sizeof(*symbol));
	struct mapped_file *file = pool_copy(pool, frame->place.file, sizeof(*file));
	if (location) {
		location->function = pool_text(pool, location->function);
		location->file = pool_text(pool, location->file);
		location->caller = location->caller ? frame[1].location : NULL;
	}
	if (symbol) {
		symbol->name = pool_text(pool, symbol->name);
		symbol->module = pool_text(pool, symbol->module);
	}
	if (file) {
		file->path = pool_text(pool, file->path);
		file->no_symbols = pool_text(pool, file->no_symbols);
	}
	frame->function = pool_text(pool, frame->function);
	frame->location = location;
	frame->symbol = symbol;
	frame->place.file = file;
}

/* The first frame of the program's own decides, since that is what a verdict would have named. */
static const char *why_no_names(struct pool *pool, const struct state *state,
				const struct stack *stack)
{
	const struct note *note =
		state_note(state, (struct note_facts){NOTE_NO_NAMES, stack->pid}, stack->time_ns);
	if (note)
		return pool_text(
			pool, formatted("Only native frames are named, since %s", note->text).text);
	struct frame_walk walk = frame_walk_from(stack, state, stack->kernel_frames);
	const struct mapped_file *file = NULL;
	for (const struct frame *frame; (frame = frame_next(&walk));) {
		if (frame_is_managed(frame))
			return NULL;
		if (frame_ownership(frame) == OWNED_NATIVE && !file)
			return NULL;
		if (!file && !frame->function && frame->place.file &&
		    !is_system_library(frame->place.file->path))
			file = frame->place.file;
	}
	if (!file)
		return NULL;
	if (!file->identity.build_id_bytes)
		return pool_text(
			pool, formatted("Names are missing for %s: %s", file->path,
					file->no_symbols ?: "it is stripped, and has no build-id")
				      .text);
	return pool_text(
		pool,
		formatted("Names are missing for %s; install the debug symbols of its build-id %s, "
			  "or set DEBUGINFOD_URLS, and explain this again",
			  file->path, build_id_text(&file->identity).text)
			.text);
}

void actor_locate(struct actor *actor, struct pool *pool, const struct state *state,
		  struct code_site site)
{
	actor->function = pool_text(pool, site.function);
	actor->caller = pool_text(pool, site.caller);
	actor->steady_function = pool_text(pool, site.steady_function);
	actor->file = pool_text(pool, site.location ? site.location->file : NULL);
	actor->line = site.location ? site.location->line : 0;
	actor->source =
		pool_text(pool, frame_source_text(&(struct frame){.location = site.location}).text);
	actor->stack = (struct frame_list){0};
	if (!site.stack)
		return;
	actor->no_names = why_no_names(pool, state, site.stack);
	actor->stack = stack_resolve(site.stack, state);
	if (!actor->stack.frames || !vec_push(&pool->blocks, actor->stack.frames)) {
		free(actor->stack.frames);
		actor->stack = (struct frame_list){0};
		pool->failed = true;
	}
	for (size_t i = actor->stack.count; i-- > 0;)
		detach(&actor->stack.frames[i], pool);
}
