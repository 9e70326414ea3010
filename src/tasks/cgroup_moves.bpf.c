/* Reports each process that enters a cgroup, with its path. A child that stays where its parent is
 * needs no report. */
#include "task_ids.bpf.h"

#include <bpf/bpf_core_read.h>

DEFINE_QUEUE(lb_cgroup_moves, 256 * 1024);

/* The loader sets this: the hierarchy of version 1 that says the most, or 0. */
const volatile int version_1_hierarchy;
__u64 lost_moves;

static __always_inline void report(const struct cgroup *cgroup, __u32 pid)
{
	struct cgroup_move *move = bpf_ringbuf_reserve(&lb_cgroup_moves, sizeof(*move), 0);
	if (!move) {
		__sync_fetch_and_add(&lost_moves, 1);
		return;
	}
	move->time_ns = bpf_ktime_get_ns();
	move->pid = pid;
	/* In the report, so that the verifier need not follow each value that it can have. */
	volatile __u32 *used = &move->used_bytes;
	*used = 0;
	for (int depth = 0; depth < CGROUP_FOLDERS_MAX; depth++) {
		const struct cgroup_subsys_state *parent = BPF_CORE_READ(cgroup, self.parent);
		__u64 at = *used;
		if (!parent || at > sizeof(move->folders) - CGROUP_FOLDER_BYTES)
			break;
		long bytes = bpf_probe_read_kernel_str(move->folders + at, CGROUP_FOLDER_BYTES,
						       BPF_CORE_READ(cgroup, kn, name));
		if (bytes <= 0)
			break;
		*used = at + bytes;
		cgroup = BPF_CORE_READ(parent, cgroup);
	}
	bpf_ringbuf_submit(move, 0);
}

/* The kernel fires this with a lock held and interrupts off, so no run is skipped. */
SEC("tp_btf/cgroup_attach_task")
int lb_cgroup_attach(__u64 *arguments)
{
	const struct cgroup *cgroup = (void *)arguments[0];
	const struct task_struct *task = (void *)arguments[2];
	int hierarchy = cgroup->root->hierarchy_id;
	if (task->pid == task->tgid && (!hierarchy || hierarchy == version_1_hierarchy))
		report(cgroup, pid_of(task));
	return 0;
}

/* clone3() can start a child in another cgroup. Not at task_newtask: see scope.bpf.c. */
SEC("tp_btf/sched_wakeup_new")
int lb_cgroup_clone(__u64 *arguments)
{
	const struct task_struct *child = (void *)arguments[0];
	const struct task_struct *parent = bpf_get_current_task_btf();
	const struct cgroup *cgroup = child->cgroups->dfl_cgrp;
	if (child->pid == child->tgid && cgroup != parent->cgroups->dfl_cgrp)
		report(cgroup, pid_of(child));
	return 0;
}
