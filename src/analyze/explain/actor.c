#include "actor.h"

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
	return (struct actor){
		.pid = thread ? thread->pid : ID_UNKNOWN,
		.tid = tid,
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

void actor_locate(struct actor *actor, struct pool *pool, const struct state *state,
		  struct code_site site)
{
	actor->function = pool_text(pool, site.function);
	actor->caller = pool_text(pool, site.caller);
	actor->source =
		pool_text(pool, frame_source_text(&(struct frame){.location = site.location}).text);
	actor->stack = (struct frame_list){0};
	if (!site.stack)
		return;
	actor->stack = stack_resolve(site.stack, state);
	if (!actor->stack.frames || !vec_push(&pool->blocks, actor->stack.frames)) {
		free(actor->stack.frames);
		actor->stack = (struct frame_list){0};
		pool->failed = true;
	}
	for (size_t i = actor->stack.count; i-- > 0;)
		detach(&actor->stack.frames[i], pool);
}
