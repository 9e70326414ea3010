/*
 * The latest new tasks and names. The daemon hears of them a moment late, or not at all when it is
 * dead, and the last before a crash are those that matter. Only a recovery reads this ring.
 */
#include "latency.bpf.h"
#include "spares.bpf.h"

DEFINE_SHARED_RING(names);

static __always_inline void write_name(const struct name_report *report)
{
	ring_write_sized(names, NAME_RECORD, report, sizeof(*report));
}

/* Not at task_newtask, where runs can be skipped: see scope.bpf.c. */
SEC("tp_btf/sched_wakeup_new")
int lb_name_new(__u64 *arguments)
{
	const struct task_struct *task = (void *)arguments[0];
	struct name_report report = {
		.pid = pid_of(task),
		.tid = tid_of(task),
		.parent_pid = task->pid == task->tgid ? current_pid() : 0,
		.flags = NAME_IS_NEW,
	};
	bpf_probe_read_kernel_str(report.name, sizeof(report.name), task->comm);
	write_name(&report);
	return 0;
}

static __always_inline void on_rename(const __u64 *arguments, int is_spare)
{
	const struct task_struct *task = (void *)arguments[0];
	struct name_report report __attribute__((aligned(8))) = {
		.pid = pid_of(task),
		.tid = tid_of(task),
		.flags = READ_BITS(task, in_execve) ? NAME_IS_OF_EXEC : 0,
	};
	bpf_probe_read_kernel_str(report.name, sizeof(report.name), (const char *)arguments[1]);
	__u64 words[sizeof(report) / sizeof(__u64)], hash = 0;
	__builtin_memcpy(words, &report, sizeof(words));
	for (unsigned i = 0; i < sizeof(words) / sizeof(*words); i++)
		hash = mix_words(hash, words[i]);
	if (must_handle(hash, is_spare))
		write_name(&report);
}

PROGRAM_WITH_SPARE("tp_btf/task_rename", lb_name_changed, on_rename)
