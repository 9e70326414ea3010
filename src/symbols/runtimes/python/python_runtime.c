/* CPython: the frames on its heap, the holder of its GIL, and the names of its threads. */
#include "python.h"
#include "python_layout_of.h"
#include "stack.h"

#define PYTHON_FUNCTION static
#define python_read(walk, to, size, address) \
	memory_read((struct process_memory *)(walk)->reader, address, to, size)
#include "python_walk.h"

#define THREADS_MAX 8192
#define INTERPRETERS_MAX 64
#define FRAMES_MAX 1024

static struct python_walk walk_of(const struct python *python, uint64_t thread_pointer)
{
	return (struct python_walk){.thread_pointer = thread_pointer,
				    .reader = (uintptr_t)python->memory};
}

/* No two threads have their records within one page. */
static uint64_t key_of(uint64_t thread_record)
{
	return thread_record / PAGE_BYTES;
}

/* A search remembers all the threads that it passes, so that it is seldom repeated. */
static bool find_thread(struct python *python, struct python_walk *walk)
{
	const struct python_layout *layout = &python->layout;
	int found = python_search_begin(layout, walk);
	for (uint64_t key = key_of(walk->thread_pointer - THREAD_RECORD_MAX_BYTES);
	     !found && key <= key_of(walk->thread_pointer); key++) {
		const uint64_t *known =
			vec_at(&python->threads, idmap_get(&python->thread_by_pointer, key));
		found = known && python_try_thread(layout, walk, *known);
	}
	if (!found && python->threads.count > THREADS_MAX) {
		python->threads.count = 0;
		idmap_clear(&python->thread_by_pointer);
	}
	for (int i = 0; i < THREADS_MAX && !found; i++) {
		(void)idmap_push(&python->thread_by_pointer,
				 key_of(python_word(walk, walk->thread + layout->thread_pointer)),
				 &python->threads, walk->thread);
		found = python_search_step(layout, walk);
	}
	return found > 0;
}

static uint32_t tid_of(const struct python *python, uint64_t thread)
{
	static const uint16_t offsets[] = {THREAD_ID_OFFSETS};
	struct process_memory *memory = python->memory;
	if (python->layout.thread_tid)
		return memory_u32(memory, thread + python->layout.thread_tid);
	/* 3.10 knows only the C library's own record. */
	uint64_t pointer = memory_word(memory, thread + python->layout.thread_pointer);
	uint64_t words[4];
	memory_read(memory, pointer, words, sizeof(words));
	return memory_u32(memory, pointer + offsets[!is_glibc_thread(pointer, words)]);
}

static uint32_t gil_holder(const struct python *python, uint64_t futex)
{
	const struct python_layout *layout = &python->layout;
	struct process_memory *memory = python->memory;
	uint64_t interpreter = memory_word(memory, layout->interpreters_address);
	for (int i = 0; futex && interpreter && i < INTERPRETERS_MAX; i++) {
		uint64_t gil =
			layout->gil_address
				?: memory_word(memory, interpreter + layout->interpreter_gil);
		if (futex >= gil + GIL_CONDITION && futex < gil + GIL_CONDITION_END)
			return memory_u32(memory, gil + GIL_LOCKED) == 1
				       ? tid_of(python, memory_word(memory, gil + GIL_HOLDER))
				       : 0;
		interpreter = memory_word(memory, interpreter + layout->interpreter_next);
	}
	return 0;
}

static void look(void *data, const struct runtime_thread *thread, struct runtime_wait *wait)
{
	struct python *python = data;
	uint32_t holder = gil_holder(python, thread->futex);
	if (holder && holder != thread->inner_tid) {
		wait->owner_tid = holder;
		wait->stack_flags = STACK_ON_GIL;
	}
	struct python_walk walk = walk_of(python, thread->thread_pointer);
	if (!find_thread(python, &walk))
		return;
	while (walk.frame && wait->script_count < SCRIPT_RECORDS_MAX)
		python_fill(&python->layout, &walk, &wait->script[wait->script_count++]);
}

/* NULL if that code is gone, and it has not been seen before. */
static struct site *site_of(struct python *python, const struct script_frame *call)
{
	const struct python_layout *layout = &python->layout;
	struct process_memory *memory = python->memory;
	uint64_t key = hash_words((const uint64_t[]){call->code, call->offset, call->check}, 3);
	struct site *site = site_find(&python->sites, key);
	if (site)
		return site;
	struct python_walk walk = walk_of(python, 0);
	struct name function, file;
	if (memory_word(memory, call->code + python->object_type) != python->code_type ||
	    python_code_check(layout, &walk, call->code) != call->check ||
	    !python_string(python, memory_word(memory, call->code + layout->code_name),
			   &function) ||
	    !python_string(python, memory_word(memory, call->code + layout->code_file), &file))
		return NULL;
	site = site_begin(&python->sites, key, (struct site){0});
	/* The interpreter puts frames of its own between some calls, which no traceback shows. */
	if (site && memory_u32(memory, call->code + layout->code_first_line))
		site_add_frame(&python->sites, function.text, file.text,
			       python_line(python, call->code, call->offset));
	return site;
}

static void name_script_frames(void *data, struct unwind_frame *frame, uint64_t stack_end)
{
	struct python *python = data;
	const struct script_frames *script = &frame->copy->script;
	const struct script_frame *calls = script->all.items;
	/* Calls whose native frame is not known lie beyond all that are. */
	size_t end = stack_end == UINT64_MAX ? script->all.count : frame->script_index;
	for (size_t i = end; i < script->all.count && calls[i].stack_address < stack_end; i++)
		end = calls[i].stack_address ? i + 1 : end;
	if (end && !frame->script_index && script->is_collecting)
		unwind_add_mark(frame, MARK_OF_COLLECTION);
	for (; frame->script_index < end; frame->script_index++) {
		const struct script_frame *call = &calls[frame->script_index];
		struct site *site = call->code ? site_of(python, call) : NULL;
		if (call->code && !site)
			unwind_add_mark(frame, MARK_OF_CUT);
		site_name_frame(&python->sites, site, frame, false);
	}
	if (end == script->all.count && script->has_more)
		unwind_add_mark(frame, MARK_OF_CUT);
}

/* A thread of the module threading has its object in the first variable of its first call. */
static void name_thread(void *data, const struct runtime_thread *thread, struct name *name)
{
	struct python *python = data;
	struct python_walk walk = walk_of(python, thread->thread_pointer);
	if (!python_try_thread(&python->layout, &walk, thread->script_thread))
		return;
	uint64_t first_frame = 0, first_code = 0, frame = walk.frame;
	struct script_frame call;
	for (int i = 0; i < FRAMES_MAX && python_next_frame(&python->layout, &walk, &call); i++) {
		first_frame = call.code ? frame : first_frame;
		first_code = call.code ?: first_code;
		frame = walk.frame;
	}
	struct name function;
	uint64_t object = python_word(&walk, first_frame + python->layout.frame_locals) & ~3ULL;
	if (python_string(python, python_word(&walk, first_code + python->layout.code_name),
			  &function) &&
	    strcmp(function.text,
		   python->layout.minor == 10 ? "_bootstrap" : "Thread._bootstrap") == 0)
		python_string(python, python_attribute(python, object, "_name"), name);
}

static void *open_python(struct runtime_search *search)
{
	AUTO_FREE struct python *python = malloc(sizeof(*python));
	return python && python_recognize(search, python) ? TAKE(python) : NULL;
}

static void close_python(void *data)
{
	struct python *python = data;
	site_cache_clear(&python->sites);
	vec_clear(&python->threads);
	idmap_clear(&python->thread_by_pointer);
	free(python);
}

const struct runtime python_runtime = {.library = "libpython",
				       .open = open_python,
				       .close = close_python,
				       .look = look,
				       .name_script_frames = name_script_frames,
				       .name_thread = name_thread};

const struct python_layout *python_layout_of(const struct live_process *process)
{
	return process->runtime == &python_runtime
		       ? &((const struct python *)process->runtime_data)->layout
		       : NULL;
}
