/* A thread that execs takes its process's id, and so never dies under the id that it had. */
#include "server_threads.bpf.h"

SEC("tp_btf/sched_process_exec")
int lb_slot_exec(__u64 *arguments)
{
	const struct task_struct *task = (const void *)arguments[0];
	__u32 old_tid = id_seen_before(arguments[1]);
	struct task_slot *slot = old_tid != tid_of(task) ? slot_of(old_tid, 0) : NULL;
	/* The old id has been free for a while, so it may be a stranger's by now. */
	if (slot && (slot->pid == pid_of(task) || !slot->pid)) {
		server_ends(old_tid);
		slot_free(slot);
	}
	/* The new program is no server until it proves to be one. */
	server_process_ends(tid_of(task));
	slot = slot_of(tid_of(task), 0);
	if (slot && slot->serves) {
		server_ends(tid_of(task));
		slot->serves = 0;
	}
	return 0;
}
