/* One bit for every process id: whether it is in the scope. */
#pragma once

#include "task_ids.bpf.h"

/* The loader puts its own map here. */
DEFINE_MAP(lb_scope, ARRAY, __u32, __u64, 1, 0);

static __always_inline __u64 *scope_word(__u32 pid)
{
	__u32 index = pid / 64;
	return bpf_map_lookup_elem(&lb_scope, &index);
}

static __always_inline int scope_has(__u32 pid)
{
	const __u64 *word = scope_word(pid);
	return word && (*word >> pid % 64 & 1);
}

/*
 * Runs in the parent. A new process is in the scope if its parent is, whoever had its id before.
 * Calling this twice for one child does no harm.
 */
static __always_inline void scope_inherit(const struct task_struct *child)
{
	__u32 pid = pid_of(child);
	__u64 *word = scope_word(pid);
	if (!word || child->pid != child->tgid)
		return;
	if (scope_has(current_pid()))
		__sync_fetch_and_or(word, 1ULL << pid % 64);
	else
		__sync_fetch_and_and(word, ~(1ULL << pid % 64));
}
