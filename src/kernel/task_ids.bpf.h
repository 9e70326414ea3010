/*
 * Gives tasks' ids as the recorder sees them in /proc. On the host those are the kernel's own, and
 * the verifier drops all the rest. It uses no relocations but for the kernel's own ids.
 */
#pragma once

#include "kernel.bpf.h"

const volatile struct pid_namespace pid_namespace SHARED;

/* The kernel's id and ours, for a task that has been reaped and has yet to leave its CPU. */
DEFINE_MAP(lb_known_ids, ARRAY, __u32, __u64, 1, 0);

static __always_inline __u64 *known_id(__u32 kernels_id)
{
	__u32 index = kernels_id % KNOWN_IDS_MAX;
	return bpf_map_lookup_elem(&lb_known_ids, &index);
}

/* For an id that the kernel has kept, of a task that has run. */
static __always_inline __u32 id_seen_before(__u32 kernels_id)
{
	if (!pid_namespace.level || !kernels_id)
		return kernels_id;
	const __u64 *known = known_id(kernels_id);
	__u64 both = known ? *(const volatile __u64 *)known : 0;
	return both >> 32 == kernels_id ? (__u32)both : kernels_id | ID_IS_OUTSIDE;
}

/* Not a SUBPROGRAM, which could not be given the address of a task. */
static __noinline __attribute__((unused)) __u32 id_in_namespace(__u64 task, __u32 kernels_id,
								__u32 of_leader)
{
	if (!pid_namespace.level || !kernels_id)
		return kernels_id;
	if (of_leader)
		task = kernel_word(task + pid_namespace.leader_offset);
	__u64 pid = kernel_word(task + pid_namespace.pid_offset);
	if (!pid)
		return id_seen_before(kernels_id);
	/* A struct upid is an id, and then its namespace. */
	__u64 number = pid + pid_namespace.numbers_offset + pid_namespace.level * UPID_BYTES;
	int is_inside =
		(__u32)kernel_word(pid + pid_namespace.level_offset) >= pid_namespace.level &&
		kernel_word(number + sizeof(__u64)) == pid_namespace.address;
	__u32 id = is_inside ? (__u32)kernel_word(number) : kernels_id | ID_IS_OUTSIDE;
	__u64 *known = known_id(kernels_id);
	if (known)
		*known = (__u64)kernels_id << 32 | id;
	return id;
}

static __always_inline __u32 tid_of(const struct task_struct *task)
{
	return unlikely(pid_namespace.level) ? id_in_namespace((__u64)task, task->pid, 0)
					     : task->pid;
}

static __always_inline __u32 pid_of(const struct task_struct *task)
{
	return unlikely(pid_namespace.level) ? id_in_namespace((__u64)task, task->tgid, 1)
					     : task->tgid;
}

/* Whether it is in a pid namespace below the recorder's. */
static __always_inline int is_contained(const struct task_struct *task)
{
	return task->thread_pid->level > pid_namespace.level;
}

static __always_inline __u32 current_tid(void)
{
	__u32 tid = bpf_get_current_pid_tgid();
	return unlikely(pid_namespace.level) ? id_in_namespace(bpf_get_current_task(), tid, 0)
					     : tid;
}

static __always_inline __u32 current_pid(void)
{
	__u32 pid = bpf_get_current_pid_tgid() >> 32;
	return unlikely(pid_namespace.level) ? id_in_namespace(bpf_get_current_task(), pid, 1)
					     : pid;
}

/* The process's id in the upper half, and the thread's in the lower. */
static __always_inline __u64 current_ids(void)
{
	return unlikely(pid_namespace.level) ? (__u64)current_pid() << 32 | current_tid()
					     : bpf_get_current_pid_tgid();
}
