/* What /proc says about one task. */
#pragma once

#include "fileio.h"
#include "state.h"

struct proc_task {
	char name[TASK_NAME_BYTES]; /* as the kernel holds it, without what /proc adds */
	uint32_t parent_pid;
	bool is_exiting;
};

/* False when the task is gone. */
bool proc_task_read(uint32_t pid, uint32_t tid, struct proc_task *ret);
/* False also for a task that is exiting. */
bool proc_task_is_alive(uint32_t tid);
/* Since the boot. */
uint64_t proc_task_start_ns(uint32_t tid);
/* As in struct task_memory; 0 once it has no memory. */
uint64_t proc_task_stack_end(uint32_t tid);
/* The user whose files it makes. */
uint32_t proc_task_file_user(uint32_t tid);
/* For next_numbered(). NULL when the process is gone. */
DIR *proc_task_threads(uint32_t pid);
/* The process that a task belongs to; 0 when there is no such task. */
uint32_t proc_task_process(uint32_t tid);
/* The id that it has in its own pid namespace; 0 when there is no such task. */
uint32_t proc_task_inner_tid(uint32_t tid);
/* The host's id for the thread of `pid` that knows itself by this one; 0 when there is none. */
uint32_t proc_task_outer_tid(uint32_t pid, uint32_t inner_tid);
/* Fails with -EFAULT unless all of it can be read. It may block, so it belongs in a worker. */
int proc_task_read_memory(uint32_t tid, uint64_t address, void *to, size_t size);
