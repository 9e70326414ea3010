/* A new process is in the scope if its parent is, whoever had its id before. */
#include "scope.bpf.h"

SEC("tp_btf/task_newtask")
int lb_new_task(__u64 *arguments)
{
	const struct task_struct *child = (void *)arguments[0];
	__u32 pid = child->tgid;
	__u64 *word = scope_word(pid);
	if (!word || child->pid != child->tgid)
		return 0;
	if (scope_has(bpf_get_current_pid_tgid() >> 32))
		__sync_fetch_and_or(word, 1ULL << pid % 64);
	else
		__sync_fetch_and_and(word, ~(1ULL << pid % 64));
	return 0;
}
