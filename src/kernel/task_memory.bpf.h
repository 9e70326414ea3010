/* Reads about a task's memory without relocations, so that programs load on a kernel without BTF.
 */
#pragma once

#include "kernel.bpf.h"
#include "raw_stack_layout.h"

/* During exec the registers point into the old program, but the mappings are the new ones. */
static __always_inline int task_is_in_exec(const volatile struct task_layout *layout, __u64 task)
{
	return layout->in_execve_mask &&
	       (kernel_word(task + layout->in_execve) & layout->in_execve_mask);
}

/* Returns false, and leaves it as it is, for a task whose registers belong to no program. */
static __always_inline int task_memory_read(const volatile struct task_layout *layout, __u64 task,
					    struct task_memory *memory)
{
	__u64 mm = layout->mm ? kernel_word(task + layout->mm) : 0;
	if (!mm || task_is_in_exec(layout, task))
		return 0;
	memory->stack_end = kernel_word(mm + layout->start_stack);
	memory->space_id =
		memory->stack_end ^ kernel_word(mm + layout->start_code) * 0x9e3779b97f4a7c15ULL;
	memory->code_pages = kernel_word(mm + layout->exec_vm);
	memory->thread_pointer = kernel_word(task + layout->thread_pointer);
	return 1;
}
