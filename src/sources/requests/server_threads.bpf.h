/*
 * Follows the threads of servers, from the scheduler's programs and the sockets'. A reply can be
 * late because the server is stuck, or because it has nothing to say yet, and only what its threads
 * do meanwhile tells the two apart.
 */
#pragma once

#include "open_requests.bpf.h"

#define SERVER_PROCESSES 1024
/* A shorter wait is no evidence of anything. */
#define LONG_WAIT_NS (10 * MILLISECOND)
/* What ends within this long of a stall's end belongs to that stall. */
#define AFTERMATH_NS (20 * MILLISECOND)
/* Traffic had been flowing if it stopped no longer than this before a request arrived. */
#define TRAFFIC_GAP_NS (100 * MILLISECOND)

#define FUTEX_WAIT 0
#define FUTEX_LOCK_PI 6
#define FUTEX_COMMAND_MASK 0x7f
#define MUTEX_IS_CONTENDED 2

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

static __always_inline int is_within_job(const struct server_thread *thread, __u32 place)
{
	return thread->queue_places[0] && place != thread->queue_places[0] &&
	       place != thread->queue_places[1];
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

/* Go keeps the bounds of the running goroutine's stack where a register points. */
SUBPROGRAM int server_check_for_go(struct server_thread *thread)
{
	if (!measures(LATENCY_REQUEST) || !thread)
		return 0;
	const unsigned long long *registers = registers_of(bpf_get_current_task_btf());
	__u64 bounds[2] = {0}, sp = registers[REGISTER_SP];
	bpf_probe_read_user(bounds, sizeof(bounds), (void *)registers[REGISTER_GOROUTINE]);
	thread->has_goroutines = sp >= bounds[0] && sp < bounds[1] && sp - bounds[0] < 1 << 30 &&
				 bounds[1] - sp < 1 << 30 && !((bounds[0] | bounds[1]) & 1023);
	thread->has_read = 1;
	return 0;
}

/* Another process may have taken its entry since this was last called. */
static __always_inline void note_goroutines(const struct server_thread *thread)
{
	struct server_process *process = thread->has_goroutines ? process_entry(thread->pid) : NULL;
	if (process && (process->pid != thread->pid || !process->shares_poll))
		*process = (struct server_process){.pid = thread->pid, .shares_poll = 1};
}

/* The current thread has read the request that has this entry, which may be none. */
static __always_inline void server_reads(const struct task_struct *task, __u32 open_number,
					 __u32 open_stamp, __u64 now_ns)
{
	struct server_thread *thread = server_thread_of(tid_of(task), pid_of(task));
	if (!thread)
		return;
	server_progresses(thread, now_ns);
	if (thread->open_number == open_number && thread->open_stamp == open_stamp)
		return;
	turn_away(thread, now_ns);
	thread->open_number = open_number;
	thread->open_stamp = open_stamp;
	thread->idle_place = thread->last_place;
	thread->queue_places[0] = 0;
	thread->base_sp = registers_of(task)[REGISTER_SP];
	if (unlikely(!thread->has_read))
		server_check_for_go(thread);
	note_goroutines(thread);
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

/* The wait of a pthread mutex says "lock" by itself. */
static __always_inline int is_mutex_wait(const unsigned long long *registers)
{
	__u32 command = registers[REGISTER_SECOND_ARGUMENT] & FUTEX_COMMAND_MASK;
	return command == FUTEX_LOCK_PI ||
	       (command == FUTEX_WAIT &&
		(__u32)registers[REGISTER_THIRD_ARGUMENT] == MUTEX_IS_CONTENDED);
}

/* Whether a wait of a thread that works for this request is one for the request's own client. */
static __always_inline int waits_for_client(struct open_request *open, __u64 call, __u64 now_ns)
{
	/* It is within a send, which does not return until a slow client has taken it all. */
	if (has_sent(open)) {
		open->answered_ns = open->answered_ns ? open->answered_ns : now_ns;
		return 1;
	}
	return call != SYSTEM_CALL_FUTEX && socket_is_awaited(open->socket, is_event_poll(call));
}

#define STACK_TOP_WORDS 96

struct stack_top {
	__u64 words[STACK_TOP_WORDS];
};

/* Only the scheduler's switch uses it, which nothing interrupts. */
DEFINE_MAP(lb_stack_top, PERCPU_ARRAY, __u32, struct stack_top, 1, 0);

SUBPROGRAM int stack_top_has(const struct stack_top *top, __u64 word)
{
#pragma nounroll
	for (int i = 0; top && i < STACK_TOP_WORDS; i++)
		if (top->words[i] == word)
			return 1;
	return 0;
}

/* If the current thread waits at one of the service's idle sites, returns its hash; else `hash`. */
SUBPROGRAM __u32 match_idle_site(__u32 service_number, __u64 sp, __u32 hash)
{
	const struct service *service = service_at(service_number);
	struct stack_top *top = bpf_map_lookup_elem(&lb_stack_top, &(__u32){0});
	if (!measures(LATENCY_REQUEST) || !service || !service->idle_sites->hash || !top ||
	    bpf_probe_read_user(top, sizeof(*top), (void *)sp))
		return hash;
	for (int i = 0; i < IDLE_SITES_MAX; i++) {
		const struct idle_site *site = &service->idle_sites[i];
		if (site->returns[1] && stack_top_has(top, site->returns[1]) &&
		    stack_top_has(top, site->returns[0]))
			return site->hash;
	}
	return hash;
}

/* A thread that has made no progress for this long, when a timer finds it running, computes. */
#define COMPUTING_NS (5 * MILLISECOND)
#define BUSY_GAP_NS (60 * MILLISECOND)

/* The thread has been at work, or waiting for a CPU to go on with it, from then until now. */
static __always_inline void note_busy(struct server_process *process, __u32 tid, __u64 since_ns,
				      __u64 now_ns)
{
	if (process->busy_until_ns + BUSY_GAP_NS < since_ns)
		process->busy_since_ns = since_ns;
	process->busy_until_ns = now_ns;
	process->busy_tid = tid;
}

/* The current thread goes into an interruptible sleep. Returns whether loop_count() is due. */
SUBPROGRAM int server_sleeps(__u64 now_ns)
{
	if (!measures(LATENCY_REQUEST))
		return 0;
	const struct task_struct *task = bpf_get_current_task_btf();
	struct server_thread *thread = server_thread_of(tid_of(task), 0);
	if (!thread)
		return 0;
	const unsigned long long *registers = registers_of(task);
	struct open_request *open = request_of(thread);
	__u64 call = system_call_of(registers);
	__u32 poll_fd = is_event_poll(call) ? registers[REGISTER_FIRST_ARGUMENT] + 1 : 0;
	__u32 place = place_of(registers);
	int is_keeper = keeps(thread, open);
	note_goroutines(thread);
	/* On a busy machine, the timer may miss a goroutine that moves from thread to thread. */
	struct server_process *process =
		thread->has_goroutines ? sharing_process(thread->pid) : NULL;
	if (process && thread->progress_ns && now_ns > thread->progress_ns + LONG_WAIT_NS)
		note_busy(process, thread->tid, thread->progress_ns, now_ns);
	if (unlikely(thread->is_loop && poll_fd && poll_fd != thread->poll_fd && !open))
		thread->is_loop = 0;
	/* A thread that got only a lock from the request's thread, such as the GIL, goes to rest.
	 */
	int is_idle = thread->is_loop ? poll_fd == thread->poll_fd
				      : !open || place == thread->idle_place ||
						(!is_keeper && place == thread->rest_place);
	if (unlikely(!open && !poll_fd && !thread->is_loop && is_within_job(thread, place)))
		is_idle = 0;
	if (!is_keeper)
		thread->last_place = place;
	if (!open && call != SYSTEM_CALL_FUTEX)
		thread->rest_place = place;
	if (!is_idle && open && (is_keeper || !thread->is_loop))
		is_idle = waits_for_client(open, call, now_ns);
	thread->is_in_futex = call == SYSTEM_CALL_FUTEX && !is_mutex_wait(registers);
	if (unlikely(poll_fd && !thread->is_loop && (is_idle || !is_keeper))) {
		if (thread->poll_fd != poll_fd)
			note_poll(thread, poll_fd);
		thread->is_loop = is_idle && thread->multiplexes && !sharing_process(thread->pid);
		thread->progress_ns = 0;
	}
	if (!is_idle && (poll_fd || thread->is_in_futex) && sharing_process(thread->pid)) {
		thread->is_loop = 0;
		is_idle = 1;
	}
	thread->is_waiting_for_work = is_idle;
	if (is_idle) {
		turn_away(thread, now_ns);
		thread->free_ns = now_ns;
		return thread->is_loop;
	}
	if (thread->is_in_futex && open) {
		/* The depth of its stack is the same in every thread, and at every start. */
		__u64 sp = registers[REGISTER_SP];
		__u32 depth = (thread->base_sp - sp) << 1 | is_keeper;
		__u32 hash = hash_word((__u64)depth << 12 | (registers[REGISTER_IP] & 0xfff)) | 1;
		thread->wait_site = match_idle_site(open->request.service_number, sp, hash);
	}
	return 0;
}

/* Linux 6.1 has too little stack for these calls to be within each other. */
static __always_inline void server_switches_out(__u32 tid, __u64 now_ns)
{
	if (!server_sleeps(now_ns))
		return;
	struct server_thread *thread = server_thread_of(tid, 0);
	if (!thread)
		return;
	loop_count(thread, now_ns, 1);
	thread->progress_ns = 0;
	if (unlikely(thread->late_until_ns))
		loop_report(thread, BY_SWITCH);
}

/* Whether the service had been answering quickly until this request, and then went silent. */
static __always_inline int service_went_silent(const struct request *request, __u64 ns)
{
	const struct service *service = service_at(request->service_number);
	return service && service->last_fast_ns + TRAFFIC_GAP_NS > request->since_ns &&
	       service->last_fast_ns < request->since_ns + ns / 4;
}

/*
 * Whether the request's connection had been quick, and its whole service has fallen silent with
 * another request waiting too. A long poll does not do that, even if its client is the only one.
 */
SUBPROGRAM int request_is_in_standstill(const struct request *request, __u64 ns)
{
	struct service *service = request ? service_at(request->service_number) : NULL;
	if (!measures(LATENCY_REQUEST) || !service)
		return 0;
	__u64 since_ns = request->since_ns, *late_ns = service->late_since_ns;
	if (since_ns > late_ns[0]) {
		late_ns[1] = late_ns[0];
		late_ns[0] = since_ns;
	} else if (since_ns < late_ns[0] && since_ns > late_ns[1]) {
		late_ns[1] = since_ns;
	}
	__u64 other_ns = late_ns[0] == since_ns ? late_ns[1] : late_ns[0];
	return (request->traits & REQUEST_FOUND_FAST) && other_ns + TRAFFIC_GAP_NS > since_ns &&
	       service_went_silent(request, ns);
}

/*
 * The current thread ends a long wait on a futex. If it was at work meanwhile, that was a lock. If
 * it has only just got a request of its own, it brings the news for a long poll.
 */
SUBPROGRAM int wakes_idly(const struct open_request *waiting, __u64 now_ns, __u64 ns)
{
	const struct task_slot *slot = current_slot(0);
	if (!measures(LATENCY_REQUEST) || !waiting || !slot || slot->run_ticks >= LONG_RUN_TICKS)
		return 0;
	const struct server_thread *waker = server_thread_of(slot->tid, 0);
	const struct open_request *own = waker ? request_of(waker) : NULL;
	if (own && own->futex_ns)
		return own->was_woken_idly;
	if (own)
		return own->request.since_ns + ns / 4 > now_ns;
	if (waker && waker->slow_until_ns + AFTERMATH_NS > now_ns)
		return 0;
	return !(waiting->request.traits & REQUEST_FOUND_FAST) &&
	       !service_went_silent(&waiting->request, ns);
}

/* A server's thread is woken after `ns`. */
SUBPROGRAM int server_wakes(__u32 tid, __u32 from, __u64 now_ns, __u64 ns)
{
	struct server_thread *thread = measures(LATENCY_REQUEST) ? server_thread_of(tid, 0) : NULL;
	if (!thread)
		return 0;
	if (thread->is_waiting_for_work) {
		thread->free_ns = thread->progress_ns = now_ns;
		thread->is_waiting_for_work = 0;
		thread->worker_tid = 0;
	} else if (thread->is_in_futex && ns >= LONG_WAIT_NS) {
		struct open_request *open = request_of(thread);
		if (open && (keeps(thread, open) || (open->aside_ns && open->helper_tid == tid))) {
			open->futex_ns += ns;
			open->wait_site = thread->wait_site;
			open->was_woken_idly = from != WAKE_TASK || wakes_idly(open, now_ns, ns);
		}
	}
	thread->is_in_futex = 0;
	return 0;
}

/* The current thread wakes another of its process, which may be a loop that it works for. */
SUBPROGRAM int server_gives_back(__u32 tid)
{
	struct server_thread *worker = server_thread_of(current_tid(), 0);
	struct server_thread *loop = measures(LATENCY_REQUEST) ? server_thread_of(tid, 0) : NULL;
	if (!worker || !loop || worker->is_loop || worker->has_goroutines)
		return 0;
	const struct open_request *open = request_of(worker);
	if (open && open->request.tid == tid)
		note_job_done(worker, open);
	if (!open && worker->queue_places[0]) {
		loop->worker_tid = worker->tid;
		loop->worker_since_ns = worker->free_ns;
	}
	return 0;
}

/*
 * The current thread wakes another of its process, which had been waiting at `place`. If it has a
 * request and the other has none, then the other works for that until it waits there again.
 */
SUBPROGRAM int server_hands_over(__u32 tid, __u32 place, __u32 sp, __u64 now_ns)
{
	if (!measures(LATENCY_REQUEST))
		return 0;
	const struct server_thread *waker = server_thread_of(current_tid(), 0);
	struct open_request *open = waker && !waker->has_goroutines ? request_of(waker) : NULL;
	if (open)
		note_helper(open, waker, now_ns);
	struct server_thread *thread = open ? server_thread_of(tid, waker->pid) : NULL;
	if (!thread || request_of(thread))
		return 0;
	thread->open_number = waker->open_number;
	thread->open_stamp = waker->open_stamp;
	thread->idle_place = place;
	thread->base_sp = sp;
	if (!thread->is_loop)
		thread->free_ns = thread->progress_ns = now_ns;
	thread->handed_ns = now_ns;
	if (tid != open->request.tid && !open->helper_tid) {
		open->helper_tid = tid;
		open->helper_since_ns = now_ns;
	}
	return 0;
}

/* The current thread is about to wake or to start `task`. */
static __always_inline void server_may_hand_over(const struct task_struct *task, __u64 now_ns)
{
	const struct task_struct *current = bpf_get_current_task_btf();
	if (!measures(LATENCY_REQUEST) || task->tgid != current->tgid || !current_serves())
		return;
	const unsigned long long *registers = registers_of(task);
	if (is_event_poll(system_call_of(registers)))
		server_gives_back(tid_of(task));
	server_hands_over(tid_of(task), place_of(registers), registers[REGISTER_SP], now_ns);
}

static __always_inline void server_ticks(void)
{
	__u64 ids = current_ids();
	if (!measures(LATENCY_REQUEST))
		return;
	struct server_process *process = sharing_process(ids >> 32);
	struct server_thread *thread = server_thread_of((__u32)ids, 0);
	if (!process) {
		/* Newer compilers would test both at once, by arithmetic that the verifier refuses.
		 */
		barrier_var(thread);
		if (!thread)
			return;
	}
	__u64 now_ns = bpf_ktime_get_ns();
	/* A loop that is never without work would otherwise never report it. */
	if (thread && thread->late_until_ns && now_ns > thread->late_until_ns + AFTERMATH_NS)
		loop_report(thread, BY_TICK);
	if (thread)
		note_helper(request_of(thread), thread, now_ns);
	if (!process)
		return;
	if (thread && thread->progress_ns + COMPUTING_NS > now_ns)
		return;
	note_busy(process, (__u32)ids,
		  thread && thread->progress_ns ? thread->progress_ns : now_ns - COMPUTING_NS,
		  now_ns);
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
