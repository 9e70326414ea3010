/* The profile `loop`: how long an event loop stays away from its poll. */
#pragma once

#include "server_threads.bpf.h"

/* Makes the service of the current thread's loop, and notes it in the thread. */
SUBPROGRAM int loop_intern(struct server_thread *thread)
{
	if (!measures(LATENCY_LOOP) || !thread)
		return 0;
	struct service_name name = {0};
	const struct task_struct *task = bpf_get_current_task_btf();
	copy_comm(name.process, task->group_leader);
	thread->uid = task->cred->euid.val;
	thread->loop_number = service_intern(&name, LATENCY_LOOP, 0);
	const struct service *service = service_at(thread->loop_number);
	thread->loop_key = service ? service->key : 0;
	if (!service)
		profile_miss(LATENCY_LOOP);
	__u64 group = (__u32)server_search(thread->tid, 0) / 64;
	barrier_var(group);
	if (group < sizeof(control.has_loops))
		control.has_loops[group] = 1;
	return service != NULL;
}

static __always_inline void loop_describe(struct service_report *report,
					  const struct server_thread *thread, __u64 since_ns,
					  __u64 until_ns)
{
	report->what.kind = LATENCY_LOOP;
	report->what.duration_ns = until_ns - since_ns;
	report->what.pid = thread->pid;
	report->what.tid = report->detail.reader_tid = thread->tid;
	report->detail.accept_ns = report->detail.read_ns = since_ns;
	report->detail.aside_ns = report->detail.resume_ns = report->end_ns = until_ns;
	report->uid = thread->uid;
	report->service_number = thread->loop_number;
	service_describe(report);
}

SUBPROGRAM int loop_report(struct server_thread *thread, __u32 reporter)
{
	struct service_report *report = service_report_begin(reporter);
	if (!measures(LATENCY_LOOP) || !thread || !report)
		return 0;
	loop_describe(report, thread, thread->late_since_ns, thread->late_until_ns);
	thread->late_until_ns = 0;
	if (!sharing_process(thread->pid) && is_in_scope(bpf_get_current_task_btf()))
		service_finish(report);
	return 0;
}

/* The current thread is an event loop, and is back in its poll or has been long away. */
SUBPROGRAM int loop_count(struct server_thread *thread, __u64 now_ns, __u32 is_back)
{
	if (!measures(LATENCY_LOOP) || !thread ||
	    (!service_is(thread->loop_number, thread->loop_key) && !loop_intern(thread)))
		return 0;
	__u64 since_ns = thread->progress_ns;
	__u64 ns = since_ns && now_ns > since_ns ? now_ns - since_ns : 0;
	int is_long = ns >= control.ring_floor_ns[LATENCY_LOOP];
	if (ns && (is_back || is_long))
		service_count(LATENCY_LOOP, thread->loop_number, now_ns, ns,
			      (__u64)thread->pid << 32 | thread->tid);
	if (is_long &&
	    (!thread->late_until_ns || ns > thread->late_until_ns - thread->late_since_ns)) {
		thread->late_since_ns = since_ns;
		thread->late_until_ns = now_ns;
	}
	return 0;
}

/* The current thread has read or answered a request. */
static __always_inline void server_progresses(struct server_thread *thread, __u64 now_ns)
{
	if (thread->is_loop && thread->progress_ns &&
	    unlikely(now_ns >= thread->progress_ns + control.ring_floor_ns[LATENCY_LOOP]))
		loop_count(thread, now_ns, 0);
	thread->progress_ns = now_ns;
	thread->is_waiting_for_work = 0;
}

static __always_inline void note_poll(struct server_thread *thread, __u32 poll_fd)
{
	struct server_process *process = process_entry(thread->pid);
	thread->poll_fd = poll_fd;
	if (!process || (process->pid == thread->pid && process->shares_poll))
		return;
	int is_shared = process->pid == thread->pid && process->poll_fd == poll_fd &&
			process->poll_tid != thread->tid;
	*process = (struct server_process){.pid = thread->pid,
					   .poll_fd = poll_fd,
					   .poll_tid = thread->tid,
					   .shares_poll = is_shared};
}
