#include "waits.h"

#include "arch.h"

#define ANY_OF(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Whether the name of any kernel frame contains any of the parts. */
static bool has_function(const struct stack *stack, const struct state *state,
			 const char *const *parts)
{
	struct frame frame;
	for (size_t i = 0; i < stack->kernel_frames && stack_frame(stack, state, i, &frame); i++)
		for (const char *const *part = parts; frame.symbol && *part; part++)
			if (strstr(frame.symbol->name, *part))
				return true;
	return false;
}

static bool has_user_function(const struct stack *stack, const struct state *state,
			      const char *name)
{
	struct frame_walk walk = frame_walk_from(stack, state, stack->kernel_frames);
	for (const struct frame *frame; (frame = frame_next(&walk));)
		if (frame->function && strcmp(frame->function, name) == 0)
			return true;
	return false;
}

/* The kernel's threads end these waits, but only bring the news. */
static const struct cause_type cause_kernel_wait = {.name = "wait",
						    .phrase = "waiting for {detail}"};

#define WAIT_FOR(id, text, type) .name = id, .what = text, .cause = &cause_##type
#define PEER(id, text, type) WAIT_FOR(id, text, type), .has_other_side = true
#define CHANNEL(id, text, type) PEER(id, text, type), .link = "waited on " text " for"
#define LOCK(id, text) PEER(id, text, lock), .link = "waited for " text " held by"
#define REASON(...) (&(const struct wait_reason){__VA_ARGS__})

const struct wait_reason mutex_wait = {LOCK("mutex", "a pthread mutex")};
const struct wait_reason file_lock_wait = {LOCK("file_lock", "a file lock")};
const struct wait_reason kernel_lock_wait = {LOCK("kernel_lock", "a kernel lock")};
const struct wait_reason timer_wait = {WAIT_FOR("timer", "a timer", sleep), .repeats_cause = true};
static const struct wait_reason rwlock_wait = {LOCK("rwlock", "a read-write lock")};
static const struct wait_reason row_lock_wait = {LOCK("row_lock", "a row lock")};

/* The first that fits counts. The kernel leaves the scheduler's and the locks' own frames out. */
static const struct {
	const char *const *functions;
	const struct wait_reason *reason;
} known_waits[] = {
	{ANY_OF("handle_over_high", "reclaim_throttle", "try_to_free_", "try_to_compact_"),
	 REASON(WAIT_FOR("memory", "memory", reclaim), .repeats_cause = true)},
	{ANY_OF("do_signal_stop", "ptrace_stop"),
	 REASON(WAIT_FOR("continue", "a signal to go on", stopped), .repeats_cause = true)},
	{ANY_OF("expand_fdtable", "expand_files"),
	 REASON(WAIT_FOR("descriptors", "an RCU grace period, as its table of descriptors grew",
			 kernel_wait),
		.advice =
			"grow that table when the program starts, with one dup2() to a high number")},
	{ANY_OF("synchronize_rcu", "synchronize_srcu", "wait_rcu_gp", "rcu_barrier"),
	 REASON(WAIT_FOR("rcu", "an RCU grace period", kernel_wait),
		.advice = "take the system call in {function} off the path of requests")},
	{ANY_OF("balance_dirty_pages"),
	 REASON(WAIT_FOR("dirty_pages", "dirty pages to be written back", io),
		.advice = "find what writes faster than the disk can take it, with `iotop`")},
	{ANY_OF("do_swap_page"),
	 REASON(WAIT_FOR("swap", "page faults on swapped memory", io),
		.advice = "give {root} more memory, or keep it out of swap with memory.swap.max")},
	{ANY_OF("filemap_fault"),
	 REASON(WAIT_FOR("mapped_file", "page faults on a mapped file", io),
		.advice = "keep the file that {function} touches in memory, or read it ahead")},
	{ANY_OF("nanosleep", "msleep", "usleep_range"), &timer_wait},
	{ANY_OF("locks_lock_inode_wait", "fcntl_setlk", "do_lock_file_wait", "sys_flock"),
	 &file_lock_wait},
	{ANY_OF("futex"), REASON(CHANNEL("futex", "a futex", wait))},
	{ANY_OF("pipe_write"), REASON(CHANNEL("full_pipe", "a full pipe", wait))},
	{ANY_OF("pipe_read"), REASON(CHANNEL("pipe", "a pipe", wait))},
	{ANY_OF("sk_stream_wait_memory"),
	 REASON(CHANNEL("send_buffer", "a full send buffer", network))},
	{ANY_OF("tcp_recvmsg", "tcp_sendmsg", "udp_recvmsg", "inet_csk_accept",
		"inet_stream_connect"),
	 REASON(PEER("network", "the network", network), .link = "waited on a socket for",
		.repeats_cause = true)},
	{ANY_OF("unix_"), REASON(CHANNEL("unix", "a Unix socket", wait))},
	{ANY_OF("ep_poll", "epoll_wait", "sys_poll", "sys_ppoll", "do_select"),
	 REASON(PEER("poll", "any of several descriptors", wait))},
	{ANY_OF("do_wait"),
	 REASON(PEER("child", "a child process", wait), .expects_signals = true)},
	{ANY_OF("sigsuspend", "sigtimedwait", "sys_pause", "signalfd_read"),
	 REASON(PEER("signal", "a signal", wait), .expects_signals = true)},
	{ANY_OF("jbd2_", "xlog_"), REASON(CHANNEL("journal", "a file system's journal", wait))},
};

/* Waits that the kernel sees only as a poll or a futex. Both functions must be there, if given. */
static const struct {
	const char *function, *caller;
	const struct wait_reason *reason;
} programs_waits[] = {
	{"ProcSleep", "XactLockTableWait", &row_lock_wait},
	{"ProcSleep", "LockTuple", &row_lock_wait},
	{"ProcSleep", "LockRelationOid", REASON(LOCK("table_lock", "a table lock"))},
	{"WaitLatch", "ProcSleep", REASON(LOCK("database_lock", "a database lock"))},
	{"WaitLatch", "pg_sleep", &timer_wait},
	{"pthread_rwlock_wrlock", NULL, &rwlock_wait},
	{"pthread_rwlock_rdlock", NULL, &rwlock_wait},
};

const struct wait_reason *wait_reason(const struct stack *stack, const struct state *state)
{
	for (size_t i = 0; stack->user_frames && i < ARRAY_SIZE(programs_waits); i++)
		if (has_user_function(stack, state, programs_waits[i].function) &&
		    (!programs_waits[i].caller ||
		     has_user_function(stack, state, programs_waits[i].caller)))
			return programs_waits[i].reason;
	for (size_t i = 0; stack->kernel_frames && i < ARRAY_SIZE(known_waits); i++)
		if (has_function(stack, state, known_waits[i].functions))
			return known_waits[i].reason;
	return NULL;
}

static const struct cause_type *interrupt_cause(const struct stack *stack,
						const struct state *state)
{
	/* Only the innermost frames count, since the rest may be those of what was interrupted. */
	struct stack own = *stack;
	struct frame frame;
	for (size_t i = 0; i < own.kernel_frames && stack_frame(stack, state, i, &frame); i++)
		if (frame.symbol && (strstr(frame.symbol->name, "irq_exit") ||
				     is_interrupt_entry(frame.symbol->name)))
			own.kernel_frames = (uint8_t)i;
	if (has_function(&own, state,
			 ANY_OF("hrtimer_wakeup", "process_timeout", "timerfd_tmrproc",
				"it_real_fn", "posix_timer_fn")))
		return &cause_sleep;
	if (has_function(&own, state, ANY_OF("net_rx_action", "tcp_", "sock_def_")))
		return &cause_network;
	return has_function(&own, state, ANY_OF("bio_endio", "blk_")) ? &cause_io : &cause_wait;
}

bool wait_ended_by_loopback(const struct wait *wait, const struct state *state)
{
	const struct stack *stack = wait->interrupt ? &wait->interrupt->stack : NULL;
	return stack && has_function(stack, state, ANY_OF("process_backlog")) &&
	       has_function(stack, state, ANY_OF("dev_queue_xmit")) &&
	       !has_function(stack, state, ANY_OF("irq_exit"));
}

/* An unwound stack has the program's frames too, and the event has only the kernel's. */
static const struct stack *fullest(struct thread_stacks seen, const struct observation *ended)
{
	return seen.first != seen.end ? &seen.first->stack : ended ? &ended->stack : NULL;
}

const struct stack *wait_stack(const struct evidence *evidence, uint32_t tid,
			       const struct segment *segment)
{
	return fullest(evidence_wait_stacks(evidence, tid, segment),
		       evidence_first(evidence, SERIES_WAITS, tid, segment->time));
}

static const struct wait_reason *reason_of(const struct evidence *evidence, uint32_t tid,
					   const struct segment *segment, const struct wait *wait)
{
	const struct stack_facts *seen =
		wait->seen.first != wait->seen.end ? &wait->seen.first->facts : NULL;
	if (seen && seen->mutex_owner)
		return &mutex_wait;
	const struct wait_reason *reason =
		wait->stack ? wait_reason(wait->stack, evidence->state) : NULL;
	bool is_on_lock = (seen && (seen->flags & STACK_ON_LOCK)) ||
			  evidence_first(evidence, LATENCY_LOCK, tid, segment->time);
	/* A lock that is taken while reclaiming memory is a part of that work. */
	bool reclaims = reason && reason->cause == &cause_reclaim;
	return is_on_lock && !reclaims ? &kernel_lock_wait : reason;
}

struct wait wait_describe(const struct evidence *evidence, uint32_t tid,
			  const struct segment *segment)
{
	const struct observation *ended =
		evidence_first(evidence, SERIES_WAITS, tid, segment->time);
	struct wait wait = {
		.seen = evidence_wait_stacks(evidence, tid, segment),
		.ended = ended,
		.interrupt = evidence_first(evidence, LATENCY_WAKEUP, tid, segment->time),
		.was_signalled = ended && (ended->what.flags & OCCURRENCE_SIGNALLED),
	};
	wait.stack = fullest(wait.seen, ended);
	const struct wait_reason *reason = wait.reason = reason_of(evidence, tid, segment, &wait);
	wait.cause = reason ? reason->cause : &cause_wait;
	bool was_interrupted = wait.was_signalled && !(reason && reason->expects_signals);
	if (segment->activity == ACTIVITY_STOPPED)
		wait.cause = &cause_stopped;
	else if (segment->activity == ACTIVITY_IO && wait.cause != &cause_reclaim)
		wait.cause = &cause_io;
	else /* Whoever cuts a wait short with a signal is not what it was for. */
		wait.trusts_waker = (!reason || reason->has_other_side) && !was_interrupted;
	const struct cause_type *ending =
		segment->context == WAKE_TIMER || segment->context == WAKE_SOFT_TIMER ? &cause_sleep
		: wait.interrupt ? interrupt_cause(&wait.interrupt->stack, evidence->state)
				 : &cause_wait;
	wait.was_cut_short = was_interrupted || ending == &cause_sleep;
	/* A wait for a lock or the network stays one even if its time limit ends it. */
	if (wait.trusts_waker && wait.cause == &cause_wait)
		wait.cause = ending;
	return wait;
}
