/* Reports the id that a new task has inside its pid namespace, which is all that it knows itself.
 */
#include "kernel.bpf.h"

#include <bpf/bpf_core_read.h>

/* Namespaces nest 32 deep at most, and the verifier must know of a bound. */
#define PID_LEVEL_BITS 63

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 256 * 1024);
} lb_inner_ids SEC(".maps");

SEC("tp_btf/task_newtask")
int lb_inner_id(__u64 *arguments)
{
	const struct task_struct *task = (void *)arguments[0];
	const struct pid *pid = task->thread_pid;
	__u64 level = pid->level;
	/* A process's first thread needs none, since the kernel tells the recorder its pid. */
	if (!level || task->pid == task->tgid)
		return 0;
	barrier_var(level);
	level &= PID_LEVEL_BITS;
	struct inner_id report = {bpf_ktime_get_ns(), task->pid};
	const char *innermost = (const char *)pid + bpf_core_field_offset(struct pid, numbers) +
				level * bpf_core_type_size(struct upid);
	if (bpf_core_read(&report.inner_tid, sizeof(report.inner_tid),
			  &((const struct upid *)innermost)->nr) == 0)
		bpf_ringbuf_output(&lb_inner_ids, &report, sizeof(report), BPF_RB_NO_WAKEUP);
	return 0;
}
