/* The records that tell perf of tasks and their code, each written just before it is first needed.
 */
#pragma once

#include "arch.h"
#include "export.h"

/* All zeros is an empty one. */
struct perf_tasks {
	VEC(struct perf_task) tasks;
	struct idmap task_by_tid, mappings, files;
	struct bytes build_ids; /* the feature of that name */
};

/* What ends every record that is no sample. */
struct perf_trailer {
	uint32_t pid, tid;
	uint64_t time_ns;
	uint32_t cpu, reserved;
	uint64_t id;
};

/* Appends a record of a fixed part, a text if that is not NULL, and the trailer. */
void perf_record(struct bytes *to, uint32_t type, uint16_t misc, const void *body, size_t size,
		 const char *text, struct perf_trailer trailer);

/* These append to `to` whatever perf does not know yet. */
void perf_tell_kernel(struct perf_tasks *tasks, const struct state *state, const struct arch *arch,
		      struct bytes *to);
void perf_tell_thread(struct perf_tasks *tasks, const struct thread *thread, uint32_t tid,
		      uint64_t time_ns, struct bytes *to);
void perf_tell_frame(struct perf_tasks *tasks, const struct frame *frame, const struct stack *stack,
		     struct bytes *to);
void perf_tasks_clear(struct perf_tasks *tasks);
