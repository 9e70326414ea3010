/* What every program that is attached to a uprobe needs. */
#pragma once

#include "kernel.bpf.h"

/* It stays empty. */
DEFINE_MAP(lb_no_programs, PROG_ARRAY, __u32, __u32, 1, 0);

/*
 * Call this first, from the program's main function. Newer kernels give such a program one stack
 * for each CPU, but let it be preempted by another run of itself, which overwrites that stack and
 * can panic the machine. A program that has a tail call keeps its thread's stack, as do all the
 * functions that it calls. This one finds nothing to jump to, and so returns.
 */
static __always_inline void use_thread_stack(void *context)
{
	bpf_tail_call(context, &lb_no_programs, 0);
}
