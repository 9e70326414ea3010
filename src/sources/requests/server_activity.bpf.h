/*
 * Follows the threads of servers, from the scheduler's programs and the sockets'. A reply can be
 * late because the server is stuck, or because it has nothing to say yet, and only what its threads
 * do meanwhile tells the two apart.
 */
#pragma once

#include "event_loops.bpf.h"

#define FUTEX_WAIT 0
#define FUTEX_LOCK_PI 6
#define FUTEX_COMMAND_MASK 0x7f
#define MUTEX_IS_CONTENDED 2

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
	thread->queue_places[0] = thread->unwoken_jobs = 0;
	thread->base_sp = registers_of(task)[REGISTER_SP];
	if (unlikely(!thread->has_read))
		server_check_for_go(thread);
	note_goroutines(thread);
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
	__u32 place = call_place_of(registers);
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
	if (!open && is_idle && call != SYSTEM_CALL_FUTEX)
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
	int had_traffic = 0;
#pragma nounroll
	for (__u32 cpu = 0; request->service_number && cpu <= settings.service_stripe_mask; cpu++) {
		const struct service_figures *figures =
			service_figures_of(request->service_number, cpu);
		if (!figures || figures->last_fast_ns >= request->since_ns + ns / 4)
			return 0;
		if (figures->last_fast_ns + TRAFFIC_GAP_NS > request->since_ns)
			had_traffic = 1;
	}
	return had_traffic;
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
	/* Only another thread can bring a job, so any other end shows that this was no queue. */
	if (unlikely(has_unseen_queue(thread)) && from == WAKE_TASK && !request_of(thread))
		thread->is_waiting_for_work = 1;
	thread->unwoken_jobs = 0;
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
	server_hands_over(tid_of(task), call_place_of(registers), registers[REGISTER_SP], now_ns);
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
