/* Reports a new task's id inside its pid namespace, the only id that the task itself knows. */
#include "task_ids.bpf.h"

#include <bpf/bpf_core_read.h>

/* Namespaces nest 32 deep at most, and the verifier must know of a bound. */
#define PID_LEVEL_BITS 63

DEFINE_QUEUE(lb_inner_ids, 256 * 1024);

/* Not at task_newtask, where runs can be skipped: see scope.bpf.c. */
SEC("tp_btf/sched_wakeup_new")
int lb_inner_id(__u64 *arguments)
{
	const struct task_struct *task = (void *)arguments[0];
	const struct pid *pid = task->thread_pid;
	__u64 level = pid->level;
	if (level <= pid_namespace.level)
		return 0;
	barrier_var(level);
	level &= PID_LEVEL_BITS;
	struct inner_id report = {.time_ns = bpf_ktime_get_ns(), .tid = tid_of(task)};
	const char *innermost = (const char *)pid + bpf_core_field_offset(struct pid, numbers) +
				level * bpf_core_type_size(struct upid);
	if (bpf_core_read(&report.inner_tid, sizeof(report.inner_tid),
			  &((const struct upid *)innermost)->nr) == 0)
		bpf_ringbuf_output(&lb_inner_ids, &report, sizeof(report), BPF_RB_NO_WAKEUP);
	return 0;
}
