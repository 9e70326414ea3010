/*
 * All that workers do with one thread of a process, for the fuzz target and for what makes its
 * first inputs. An input's pieces are the text of /proc/PID/maps, a struct read_thread, the top of
 * the thread's stack, and then blocks of memory, each after its address.
 */
#pragma once

#include "live_process.h"
#include "runtime.h"
#include "unwind.h"

struct read_thread {
	struct runtime_thread thread;
	uint64_t registers[UNWIND_REGISTERS];
};

static inline void append_record(void *records, const struct state_record *record)
{
	state_record_append(records, record);
}

static inline void take_script(const struct runtime_wait *wait, struct script_frames *script)
{
	for (size_t i = 0; i < wait->script_count; i++) {
		script->thread = wait->script[i].thread;
		for (size_t at = 0; at < wait->script[i].count; at++)
			(void)vec_push(&script->all, wait->script[i].frames[at]);
	}
}

/* Returns the number of frames that the runtime has named. */
static inline size_t read_process(struct process_memory *memory, FILE *maps,
				  struct read_thread *read, struct cursor stack)
{
	AUTO_VALUE(live_process_clear) struct live_process process = {.memory = memory};
	AUTO_VALUE(unwinding_clear) struct unwinding unwinding = {0};
	AUTO_VALUE(bytes_clear) struct bytes records = {0};
	memory_begin(memory, memory->tid, 300000);
	live_process_learn(&process, maps);
	const struct runtime *runtime = process.runtime;
	struct stack_copy copy = {.address = read->registers[UNWIND_SP], .process = &process};
	memcpy(copy.registers, read->registers, sizeof(copy.registers));
	bytes_append(&copy.bytes, stack.data, stack.size);
	struct runtime_wait wait = {0};
	if (runtime && runtime->look)
		runtime->look(process.runtime_data, &read->thread, &wait);
	take_script(&wait, &copy.script);
	struct unwound result = {.emit = append_record, .context = &records};
	/* The second time, the caches answer. */
	for (int i = 0; i < 2; i++)
		unwind(&unwinding, &copy, &result);
	read->thread.script_thread = copy.script.thread;
	if (runtime && runtime->name_thread)
		runtime->name_thread(process.runtime_data, &read->thread, &(struct name){""});
	idmap_clear(&result.emitted);
	bytes_clear(&copy.bytes);
	vec_clear(&copy.script.all);
	memory_clear(memory);
	return result.located_count - result.is_cut;
}
