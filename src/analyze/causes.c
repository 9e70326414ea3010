#include "causes.h"

const char *cause_name(enum cause_kind kind)
{
	static const char *const names[CAUSE_KIND_END] = {
		[CAUSE_RUNNING] = "running",
		[CAUSE_PREEMPTED] = "preempted",
		[CAUSE_THROTTLED] = "throttled",
		[CAUSE_SLEEP] = "sleep",
		[CAUSE_IO] = "io",
		[CAUSE_NETWORK] = "network",
		[CAUSE_RECLAIM] = "reclaim",
		[CAUSE_IRQ] = "irq",
		[CAUSE_IRQOFF] = "irqoff",
		[CAUSE_STOPPED] = "stopped",
		[CAUSE_DEADLOCK] = "deadlock",
		[CAUSE_LOCK] = "lock",
		[CAUSE_WAIT] = "wait",
	};
	return names[kind] ? names[kind] : "unknown";
}

/* Whether a kernel frame's name contains one of the words, which spaces divide. */
static bool has_function(const struct stack *stack, const struct state *state, const char *words)
{
	struct frame frame;
	for (size_t i = 0; i < stack->kernel_frames && stack_frame(stack, state, i, &frame); i++) {
		const char *name = frame.symbol ? frame.symbol->name : "";
		for (const char *word = words; *word; word += strspn(word, " ")) {
			size_t length = strcspn(word, " ");
			if (memmem(name, strlen(name), word, length))
				return true;
			word += length;
		}
	}
	return false;
}

const struct wait_reason mutex_wait = {CAUSE_LOCK, "a pthread mutex"};
const struct wait_reason file_lock_wait = {CAUSE_LOCK, "a file lock"};
const struct wait_reason kernel_lock_wait = {CAUSE_LOCK, "a kernel lock"};
const struct wait_reason timer_wait = {CAUSE_SLEEP, "a timer"};

#define REASON(...)                 \
	&(const struct wait_reason) \
	{                           \
		__VA_ARGS__         \
	}

/* The first that fits counts. The kernel leaves the scheduler's and the locks' own frames out. */
static const struct {
	const char *functions;
	const struct wait_reason *reason;
} waits[] = {
	{"handle_over_high reclaim_throttle try_to_free_ try_to_compact_",
	 REASON(CAUSE_RECLAIM, "memory")},

	{"do_signal_stop ptrace_stop", REASON(CAUSE_STOPPED, "a signal to go on")},
	{"nanosleep msleep usleep_range", &timer_wait},

	{"locks_lock_inode_wait fcntl_setlk do_lock_file_wait sys_flock", &file_lock_wait},
	{"futex", REASON(CAUSE_WAIT, "a futex")},
	{"pipe_read pipe_write", REASON(CAUSE_WAIT, "a pipe")},
	{"tcp_recvmsg tcp_sendmsg udp_recvmsg inet_csk_accept inet_stream_connect",
	 REASON(CAUSE_NETWORK, "the network")},
	{"unix_", REASON(CAUSE_WAIT, "a Unix socket")},
	{"ep_poll epoll_wait sys_poll sys_ppoll do_select",
	 REASON(CAUSE_WAIT, "any of several descriptors")},
	{"do_wait", REASON(CAUSE_WAIT, "a child process", true)},
	{"sigsuspend sigtimedwait sys_pause signalfd_read", REASON(CAUSE_WAIT, "a signal", true)},
	{"jbd2_ xlog_", REASON(CAUSE_WAIT, "a file system's journal")},
};

const struct wait_reason *wait_reason(const struct stack *stack, const struct state *state)
{
	static const struct wait_reason unknown = {CAUSE_WAIT};
	for (size_t i = 0; stack->kernel_frames && i < ARRAY_SIZE(waits); i++)
		if (has_function(stack, state, waits[i].functions))
			return waits[i].reason;
	return &unknown;
}

enum cause_kind wakeup_cause(const struct stack *stack, const struct state *state)
{
	/* The innermost frames, since the rest may be those of whatever was interrupted. */
	struct stack interrupt = *stack;
	struct frame frame;
	for (size_t i = 0; i < interrupt.kernel_frames && stack_frame(stack, state, i, &frame); i++)
		if (frame.symbol &&
		    (strstr(frame.symbol->name, "irq_exit") || strstr(frame.symbol->name, "asm_")))
			interrupt.kernel_frames = (uint8_t)i;
	if (has_function(
		    &interrupt, state,
		    "hrtimer_wakeup process_timeout timerfd_tmrproc it_real_fn posix_timer_fn"))
		return CAUSE_SLEEP;
	if (has_function(&interrupt, state, "net_rx_action tcp_ sock_def_"))
		return CAUSE_NETWORK;
	return has_function(&interrupt, state, "bio_endio blk_") ? CAUSE_IO : CAUSE_WAIT;
}

bool wakeup_is_loopback(const struct stack *stack, const struct state *state)
{
	return has_function(stack, state, "process_backlog") &&
	       has_function(stack, state, "dev_queue_xmit") &&
	       !has_function(stack, state, "irq_exit");
}
