#include "wait_reasons.h"

#include "stack_search.h"

/* The kernel's threads end these waits, but only bring the news. */
static const struct cause_type cause_kernel_wait = {.name = "wait",
						    .phrase = "waiting for {detail}"};

static const struct cause_type cause_retrying = {
	.name = "lock", .phrase = "retrying {detail}, which the kernel cannot see"};

#define WAIT_FOR(id, text, type) .name = id, .what = text, .cause = &cause_##type
#define PEER(id, text, type) WAIT_FOR(id, text, type), .has_other_side = true
#define CHANNEL(id, text, type) PEER(id, text, type), .link = "waited on " text " for"
#define LOCK(id, text) PEER(id, text, lock), .link = "waited for " text " held by"
#define REASON(...) (&(const struct wait_reason){__VA_ARGS__})

const struct wait_reason mutex_wait = {LOCK("mutex", "a pthread mutex")};
const struct wait_reason file_lock_wait = {LOCK("file_lock", "a file lock")};
static const struct wait_reason kernel_lock_wait = {LOCK("kernel_lock", "a kernel lock")};
const struct wait_reason timer_wait = {WAIT_FOR("timer", "a timer", sleep), .repeats_cause = true};
const struct wait_reason futex_wait = {CHANNEL("futex", "a futex", wait), .is_for_anything = true};
const struct wait_reason poll_wait = {PEER("poll", "any of several descriptors", wait),
				      .is_for_anything = true};
const struct wait_reason network_wait = {PEER("network", "the network", network),
					 .link = "waited on a socket for", .repeats_cause = true};
const struct wait_reason dns_wait = {
	PEER("dns", "a DNS look-up", network), .link = "waited in a DNS look-up for",
	.advice =
		"check the name servers in resolv.conf, and keep {function} from asking so often"};
static const struct wait_reason mmap_lock_wait = {LOCK("mmap_lock", "its memory's mmap_lock")};
const struct wait_reason rwlock_wait = {LOCK("rwlock", "a read-write lock")};
const struct wait_reason gil_wait = {LOCK("gil", "the GIL")};
static const struct wait_reason monitor_wait = {LOCK("monitor", "a monitor")};
static const struct wait_reason reentrant_lock_wait = {LOCK("reentrant_lock", "a ReentrantLock")};
static const struct wait_reason java_lock_wait = {LOCK("java_lock", "a java.util.concurrent lock")};
static const struct wait_reason row_lock_wait = {LOCK("row_lock", "a row lock")};

/* The first that fits counts. The kernel leaves the scheduler's and the locks' own frames out. */
static const struct {
	const char *const *functions;
	const struct wait_reason *reason;
} known_waits[] = {
	{ANY_OF("try_to_compact_"), REASON(WAIT_FOR("compaction", "compaction", reclaim))},
	{ANY_OF("handle_over_high", "reclaim_throttle", "try_to_free_"),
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
	{ANY_OF("jbd2_", "wait_transaction_", "start_this_handle", "xlog_", "xfs_log_force",
		"wait_current_trans", "btrfs_commit_transaction"),
	 REASON(WAIT_FOR("journal", "a commit of the file system's journal", io),
		.advice = "find what else writes or syncs much on that file system, with `iotop`")},
	{ANY_OF("migration_entry_wait"),
	 REASON(WAIT_FOR("migration", "a page that was being moved, as in compaction", kernel_wait),
		.advice =
			"lower vm.compaction_proactiveness, or switch kernel.numa_balancing off")},
	{ANY_OF("do_swap_page"),
	 REASON(WAIT_FOR("swap", "page faults on swapped memory", io),
		.advice = "give {root} more memory, or keep it out of swap with memory.swap.max")},
	{ANY_OF("filemap_fault"),
	 REASON(WAIT_FOR("mapped_file", "page faults on a mapped file", io),
		.advice = "keep the file that {function} touches in memory, or read it ahead")},
	{ANY_OF("nanosleep", "msleep", "usleep_range"), &timer_wait},
	{ANY_OF("locks_lock_inode_wait", "fcntl_setlk", "do_lock_file_wait", "sys_flock"),
	 &file_lock_wait},
	{ANY_OF("futex"), &futex_wait},
	{ANY_OF("pipe_write"), REASON(CHANNEL("full_pipe", "a full pipe", wait))},
	{ANY_OF("pipe_read"), REASON(CHANNEL("pipe", "a pipe", wait))},
	{ANY_OF("sk_stream_wait_memory"),
	 REASON(CHANNEL("send_buffer", "a full send buffer", network))},
	{ANY_OF("inet_stream_connect"),
	 REASON(WAIT_FOR("connect", "a connection that was yet to be taken", network),
		.advice =
			"see whether the listen queue of {peer} overflows, with `ss -ltn`, or else where packets are lost")},
	{ANY_OF("tcp_recvmsg", "tcp_sendmsg", "udp_recvmsg", "inet_csk_accept"), &network_wait},
	{ANY_OF("unix_"), REASON(CHANNEL("unix", "a Unix socket", wait))},
	{ANY_OF("ep_poll", "epoll_wait", "sys_poll", "sys_ppoll", "do_select"), &poll_wait},
	{ANY_OF("do_wait"),
	 REASON(PEER("child", "a child process", wait), .expects_signals = true)},
	{ANY_OF("sigsuspend", "sigtimedwait", "sys_pause", "signalfd_read"),
	 REASON(PEER("signal", "a signal", wait), .expects_signals = true)},
};

/* Waits that the kernel sees only as a poll, a futex or a sleep. Any callers must be there too. */
static const struct {
	const char *const *functions, *const *callers;
	const struct wait_reason *reason;
} programs_waits[] = {
	{ANY_OF("ProcSleep"), ANY_OF("XactLockTableWait", "LockTuple"), &row_lock_wait},
	{ANY_OF("ProcSleep"), ANY_OF("LockRelationOid"),
	 REASON(LOCK("table_lock", "a table lock"))},
	{ANY_OF("ProcSleep"), NULL, REASON(LOCK("database_lock", "a database lock"))},
	{ANY_OF("pg_sleep"), NULL, &timer_wait},
	{ANY_OF("pthread_rwlock_wrlock", "pthread_rwlock_rdlock", "pthread_rwlock_timedwrlock",
		"pthread_rwlock_timedrdlock"),
	 NULL, &rwlock_wait},
	{ANY_OF("getaddrinfo", "getnameinfo", "gethostbyname_r", "gethostbyname2_r"), NULL,
	 &dns_wait},
	{ANY_OF("usleep", "nanosleep"),
	 ANY_OF("sqlite3_step", "sqlite3_prepare_v2", "sqlite3_prepare_v3"),
	 REASON(WAIT_FOR("sqlite_lock", "a file lock of SQLite's", sleep),
		.exact_cause = &cause_retrying,
		.advice =
			"shorten the transaction that {function} waits for, which another connection keeps open")},
};

const struct wait_reason *wait_reason(const struct stack *stack, const struct state *state)
{
	const struct wait_reason *reason = NULL;
	for (size_t i = 0; !reason && stack->kernel_frames && i < ARRAY_SIZE(known_waits); i++)
		if (has_kernel_function(stack, state, known_waits[i].functions))
			reason = known_waits[i].reason;
	if (!stack->user_frames || (reason && !reason->has_other_side && reason != &timer_wait))
		return reason;
	for (size_t i = 0; i < ARRAY_SIZE(programs_waits); i++)
		if (has_user_function(stack, state, programs_waits[i].functions) &&
		    (!programs_waits[i].callers ||
		     has_user_function(stack, state, programs_waits[i].callers)))
			return programs_waits[i].reason;
	return reason;
}

const struct wait_reason *kernel_lock_reason(const char *caller)
{
	return contains_any(caller,
			    ANY_OF("lock_mm_and_find_vma", "do_user_addr_fault", "vm_mmap_pgoff",
				   "vm_munmap", "do_mprotect_pkey", "sys_brk", "madvise", "mremap",
				   "dup_mmap", "dup_mm", "mm_populate"))
		       ? &mmap_lock_wait
		       : &kernel_lock_wait;
}

const struct wait_reason *owned_lock_reason(const struct thread_stack *seen,
					    const struct state *state)
{
	static const struct {
		unsigned flag;
		const struct wait_reason *reason;
	} locks[] = {
		{STACK_ON_RWLOCK, &rwlock_wait},
		{STACK_ON_GIL, &gil_wait},
		{STACK_ON_MONITOR, &monitor_wait},
		{STACK_ON_REENTRANT_LOCK, &reentrant_lock_wait},
		{STACK_ON_JAVA_LOCK, &java_lock_wait},
		{STACK_ON_FILE_LOCK, &file_lock_wait},
	};
	if (seen->facts.flags & STACK_ON_LOCK)
		return kernel_lock_reason(innermost_kernel_function(&seen->stack, state));
	for (size_t i = 0; i < ARRAY_SIZE(locks); i++)
		if (seen->facts.flags & locks[i].flag)
			return locks[i].reason;
	return &mutex_wait;
}
