/* The tables of servers' threads and processes, and which request each thread works for. */
#pragma once

#include "open_requests.bpf.h"

#define SERVER_PROCESSES 1024
/* A shorter wait is no evidence of anything. */
#define LONG_WAIT_NS (10 * MILLISECOND)
/* What ends within this long of a stall's end belongs to that stall. */
#define AFTERMATH_NS (20 * MILLISECOND)
/* Traffic had been flowing if it stopped no longer than this before a request arrived. */
#define TRAFFIC_GAP_NS (100 * MILLISECOND)

struct server_process {
	__u32 pid; /* the last to need the entry has it */
	__u32 poll_fd, poll_tid;
	/* Any of its threads takes any work, as in Go. So none of them is an event loop. */
	__u32 shares_poll;
	/* For those: the latest time through which some thread of it computed. */
	__u64 busy_since_ns, busy_until_ns;
	__u32 busy_tid;
};

DEFINE_MAP(lb_servers, ARRAY, __u32, struct server_thread, SERVER_THREADS_MAX, BPF_F_MMAPABLE);
DEFINE_MAP(lb_processes, ARRAY, __u32, struct server_process, SERVER_PROCESSES, 0);

static __always_inline struct server_process *process_entry(__u32 pid)
{
	__u32 index = pid % SERVER_PROCESSES;
	return bpf_map_lookup_elem(&lb_processes, &index);
}

/* NULL unless the process's threads share a poll. */
static __always_inline struct server_process *sharing_process(__u32 pid)
{
	struct server_process *process = process_entry(pid);
	return process && process->pid == pid && process->shares_poll ? process : NULL;
}

/* Call it when a process ends or execs, so that the next with this id inherits nothing. */
static __always_inline void server_process_ends(__u32 pid)
{
	struct server_process *process = measures(LATENCY_REQUEST) ? process_entry(pid) : NULL;
	if (process && process->pid == pid)
		process->pid = 0;
}

/* Returns its index, or -1. With a pid, it makes the entry if there is none. */
SUBPROGRAM int server_search(__u32 tid, __u32 pid)
{
	if (!measures(LATENCY_REQUEST))
		return -1;
	struct task_slot *slot = slot_of(tid, pid != 0);
	if (!slot || (!slot->serves && !pid))
		return -1;
	__u32 wanted = slot->serves ? tid : 0;
	for (__u32 probe = 0; probe < SLOT_PROBES; probe++) {
		__u32 index = slot_index(tid, probe, SERVER_THREADS_MAX - 1);
		struct server_thread *thread = bpf_map_lookup_elem(&lb_servers, &index);
		if (!thread || thread->tid != wanted ||
		    (!wanted && __sync_val_compare_and_swap(&thread->tid, 0, tid)))
			continue;
		if (!wanted)
			thread->pid = pid;
		slot->serves = 1;
		return (int)slot_index(tid, probe, SERVER_THREADS_MAX - 1);
	}
	return -1;
}

static __always_inline struct server_thread *server_thread_of(__u32 tid, __u32 pid_to_create)
{
	__u32 index = tid % SERVER_THREADS_MAX;
	struct server_thread *thread = bpf_map_lookup_elem(&lb_servers, &index);
	if (!thread || !tid)
		return NULL;
	if (!unlikely(thread->tid != tid))
		return thread;
	index = server_search(tid, pid_to_create);
	return bpf_map_lookup_elem(&lb_servers, &index);
}

static __always_inline int current_serves(void)
{
	const struct task_slot *slot = current_slot(0);
	return slot && slot->serves;
}

static __always_inline struct open_request *request_of(const struct server_thread *thread)
{
	return open_request_at(thread->open_number, thread->open_stamp);
}

/* Whether the thread has read the request, and has not turned to anything else. */
static __always_inline int keeps(const struct server_thread *thread,
				 const struct open_request *open)
{
	return open && open->request.tid == thread->tid && !open->aside_ns;
}

/* A request can wake many threads. Its helper is the one that has been at it longest. */
static __always_inline void note_helper(struct open_request *open,
					const struct server_thread *thread, __u64 now_ns)
{
	if (!open || open->request.tid == thread->tid ||
	    now_ns < thread->handed_ns + LONG_WAIT_NS ||
	    (open->helper_until_ns &&
	     now_ns - thread->handed_ns < open->helper_until_ns - open->helper_since_ns))
		return;
	open->helper_tid = thread->tid;
	open->helper_since_ns = thread->handed_ns;
	open->helper_until_ns = now_ns;
}

static __always_inline void turn_away(struct server_thread *thread, __u64 now_ns)
{
	struct open_request *open = request_of(thread);
	if (keeps(thread, open))
		open->aside_ns = now_ns;
	note_helper(open, thread, now_ns);
	if (open && open->helper_tid == thread->tid && !open->helper_until_ns)
		open->helper_tid = 0;
	thread->open_number = 0;
}

/*
 * The thread has answered this request, or given it back to its loop. If it was handed it, it is a
 * pool's worker. A busy worker takes its next job from the queue with no wake-up to show it, so a
 * worker counts as at work wherever it waits but at that queue.
 */
static __always_inline void note_job_done(struct server_thread *thread,
					  const struct open_request *open)
{
	if (!open || open->request.tid == thread->tid || open->futex_ns || thread->is_loop ||
	    thread->queue_places[0] == thread->idle_place)
		return;
	thread->queue_places[1] = thread->queue_places[0];
	thread->queue_places[0] = thread->idle_place;
}

/* One alone could be a long poll that came just as a timer's thread was answering all of them. */
#define UNWOKEN_JOBS_OF_WORKER 2

/* The thread has answered a request that another read, and that no wake-up handed to it. */
static __always_inline void note_unwoken_job(struct server_thread *thread,
					     const struct open_request *open)
{
	if (thread->free_ns <= open->request.read_ns &&
	    thread->unwoken_jobs < UNWOKEN_JOBS_OF_WORKER)
		thread->unwoken_jobs++;
}

/* Whether it is a worker that has been too busy ever to wait at its queue. */
static __always_inline int has_unseen_queue(const struct server_thread *thread)
{
	return !thread->queue_places[0] && thread->unwoken_jobs == UNWOKEN_JOBS_OF_WORKER;
}

static __always_inline int is_within_job(const struct server_thread *thread, __u32 place)
{
	return thread->queue_places[0]
		       ? place != thread->queue_places[0] && place != thread->queue_places[1]
		       : has_unseen_queue(thread);
}

static __always_inline const unsigned long long *registers_of(const struct task_struct *task)
{
	return ((const struct saved_registers *)bpf_task_pt_regs((void *)task))->values;
}

/* The same for each wait at one place in a program, in one thread. */
static __always_inline __u32 place_of(const unsigned long long *registers)
{
	return hash_word(registers[REGISTER_SP] ^ registers[REGISTER_IP] << 1) | 1;
}

/* Since glibc 2.41 all blocking calls share one instruction, and so two can have the same place. */
static __always_inline __u32 call_place_of(const unsigned long long *registers)
{
	return place_of(registers) ^ (__u32)system_call_of(registers) << 1;
}

/* Call it before a thread's slot is freed. */
SUBPROGRAM int server_ends(__u32 tid)
{
	struct server_thread *thread = measures(LATENCY_REQUEST) ? server_thread_of(tid, 0) : NULL;
	if (!thread)
		return 0;
	turn_away(thread, bpf_ktime_get_ns());
	__builtin_memset(&thread->is_loop, 0,
			 offsetof(struct server_thread, free_ns) - sizeof(tid));
	for (unsigned i = 1; i < sizeof(*thread) / sizeof(__u64); i++)
		STORE(((__u64 *)thread)[i], 0);
	STORE(thread->tid, 0);
	return 0;
}
