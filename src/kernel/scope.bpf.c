/*
 * Follows forks. A kernel may preempt a program at task_newtask, and then skips that program for
 * every other fork on the CPU. It fires sched_wakeup_new with the run queue locked and interrupts
 * off, still in the parent and before the child can run, so no run is ever skipped there.
 */
#include "scope.bpf.h"

SEC("tp_btf/sched_wakeup_new")
int lb_new_task(__u64 *arguments)
{
	scope_inherit((const void *)arguments[0]);
	return 0;
}
