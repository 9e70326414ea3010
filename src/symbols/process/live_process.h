/* What a worker knows of the running processes whose stacks it reads: their code and runtime. */
#pragma once

#include "elf_file.h"
#include "formatted.h"
#include "name_table.h"
#include "process_memory.h"
#include "raw_stack_layout.h"
#include "state.h"

#include <stdio.h>

struct live_mapping {
	uint64_t start, bytes, offset;
	bool is_apart; /* from the start of its file, if it has one: it may have been moved here */
	struct mapped_file file; /* no path if it has none. Its id is 0 until it is first needed */
};

struct live_process {
	uint32_t pid, inner_pid;
	uint32_t reading_tid; /* a thread through which its memory can be reached */
	struct process_memory *memory;
	VEC(struct live_mapping) mappings; /* of code, by address */
	struct name_table paths;
	bool has_unfiled_code;

	const struct runtime *runtime; /* NULL unless it has one that is understood */
	void *runtime_data;
	char problem[128]; /* why its runtime is not, or empty */
	struct jit_names *jit_names;
	uint64_t jit_read_ns;

	struct task_memory mark; /* as of the mappings */
	uint64_t read_ns, used_ns;
	uint64_t reread_ns; /* not before then */
	unsigned reread_count;
	uint64_t noted_read_ns; /* the owner of the table may keep the latest `read_ns` that it
				   knows here */
	bool is_unsure; /* the mappings may have changed, or its runtime was still starting */
};

/* Start with the first two members, which may stay NULL. */
struct live_processes {
	/* Learns of each process whose runtime has been understood. */
	void (*on_runtime)(const void *context, const struct live_process *process);
	const void *context;
	struct process_memory memory;
	VEC(struct live_process *) all;
	struct idmap by_pid;
};

/* Readies the process of a stack for being read. NULL if it has ended, or runs another program. */
struct live_process *live_process_of(struct live_processes *processes, const struct raw_head *head,
				     uint64_t now_ns);
/* Forgets those that have long been unused. */
void live_processes_expire(struct live_processes *processes, uint64_t now_ns);
void live_processes_clear(struct live_processes *processes);

/* Takes its mappings from a text like /proc/PID/maps, and looks for a runtime among them. */
void live_process_learn(struct live_process *process, FILE *maps);
void live_process_clear(struct live_process *process);

struct place live_process_place(struct live_process *process, uint64_t address);
/* The path that opens the file of a mapping, wherever that file is by now. */
struct formatted live_process_path(const struct live_process *process, uint64_t start,
				   uint64_t end);
int live_process_open(const struct live_process *process, const struct place *place,
		      struct elf_file *ret);

/* Whether its stacks may have frames that only its memory can name. */
static inline bool live_process_is_managed(const struct live_process *process)
{
	return process->runtime || process->has_unfiled_code || *process->problem;
}
