#include "watch.h"

#include "clocks.h"
#include "open_waits.h"
#include "proc_task.h"
#include "programs.h"
#include "triggers.h"

#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>

/* A stall that has ended can be followed to its root, so one gets this long past its threshold. */
#define GRACE_NS NS_PER_S
#define QUIET_POLL_NS (250 * NS_PER_MS)
#define POLL_MIN_NS (5 * NS_PER_MS)
#define QUIET_WAIT_NS (20 * NS_PER_MS)
#define REPEATS_MAX 64
#define QUIET_STACKS 4
#define STALL_STACKS 32
/* A stall is under way from this share of its threshold on, until a while after it has triggered.
 */
#define BREWING_PERCENT 40
#define BREWING_AFTER_NS (2 * GRACE_NS)

/* Takes in new rings meanwhile. False once the recorder is gone. */
static bool rest(struct watch *watch, int fd, uint64_t ns)
{
	struct timespec timeout = {(time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S)};
	if (ppoll(&(struct pollfd){fd, POLLIN, 0}, 1, &timeout, NULL) <= 0)
		return true;
	struct greeting greeting;
	ssize_t size;
	while ((size = recv(fd, &greeting, sizeof(greeting), MSG_DONTWAIT)) == sizeof(greeting))
		watched_rings_add(&watch->programs, watch->folder_fd, greeting.ring_id,
				  greeting.pid, greeting.uid);
	return size != 0;
}

struct round {
	const struct watch *watch;
	int fd;
	uint64_t since_ns; /* what was due by then, an earlier round has seen */
	uint64_t now_ns;
	unsigned repeats;
};

/* A cooldown may swallow it, and it has no end at which to fire again, so it is repeated a while.
 */
static void offer(struct round *round, struct overdue *overdue, uint64_t threshold_ns)
{
	const struct stall *stall = &overdue->stall;
	uint64_t due_ns = stall->start_ns + threshold_ns + GRACE_NS;
	if (threshold_ns == UINT64_MAX || due_ns > round->now_ns)
		return;
	if (due_ns <= round->since_ns) {
		if (round->now_ns - due_ns > round->watch->quiet_ns + GRACE_NS ||
		    round->repeats++ >= REPEATS_MAX)
			return;
		overdue->due_ns = due_ns;
	}
	/* A thread may have exited within its span. */
	if (!overdue->has_inner_tid || stall->tid == ID_UNKNOWN ||
	    proc_task_outer_tid(stall->pid, stall->tid))
		worker_send(round->fd, overdue, sizeof(*overdue));
}

static void check_wait(void *context, const struct suspect *seen, uint64_t since_ns)
{
	struct round *round = context;
	const struct latency *latency = round->watch->latency;
	struct suspect who = *seen;
	uint64_t threshold_ns = open_wait_confirm(latency, &who);
	struct overdue overdue = {latency_stall(latency, &who, since_ns + who.what.duration_ns),
				  kind_facts(who.what.kind)->of_machine ? NO_USER : who.uid};
	overdue.stall.is_open = true;
	memcpy(overdue.comm, who.comm, sizeof(overdue.comm));
	offer(round, &overdue, threshold_ns);
}

static void check_span(void *context, const struct stall *stall, uint32_t uid)
{
	struct round *round = context;
	offer(round, &(struct overdue){*stall, uid, true},
	      slow_threshold(round->watch->rules, LATENCY_SPAN, stall->name));
}

int watch_overdue(struct watch *watch, int fd)
{
	struct round round = {watch, fd, .now_ns = monotonic_ns()};
	while (rest(watch, fd, QUIET_POLL_NS)) {
		round.repeats = 0;
		round.since_ns = round.now_ns;
		round.now_ns = monotonic_ns();
		if (watch->latency)
			open_waits_visit(watch->latency, OPEN_KINDS, 100, GRACE_NS, check_wait,
					 &round);
		watched_rings_visit(&watch->programs, GRACE_NS, check_span, &round);
	}
	return 0;
}

/* The youngest stall that is under way. */
struct brewing {
	const struct watch *watch;
	struct stall stall;
	uint64_t threshold_ns; /* 0 while there is none */
};

static void consider(struct brewing *brewing, const struct stall *stall, uint64_t threshold_ns)
{
	if (threshold_ns == UINT64_MAX ||
	    stall->duration_ns < threshold_ns * BREWING_PERCENT / 100 ||
	    stall->duration_ns > threshold_ns + BREWING_AFTER_NS ||
	    stall->start_ns < brewing->stall.start_ns)
		return;
	brewing->stall = *stall;
	brewing->threshold_ns = threshold_ns;
}

static void consider_wait(void *context, const struct suspect *who, uint64_t since_ns)
{
	struct brewing *brewing = context;
	const struct latency *latency = brewing->watch->latency;
	struct stall stall = latency_stall(latency, who, since_ns + who->what.duration_ns);
	consider(brewing, &stall,
		 stall.kind == LATENCY_SPAN
			 ? slow_threshold(brewing->watch->rules, stall.kind, stall.name)
			 : latency->control->least_ns[stall.kind]);
}

static void consider_span(void *context, const struct stall *stall, uint32_t uid)
{
	(void)uid;
	struct brewing *brewing = context;
	consider(brewing, stall, slow_threshold(brewing->watch->rules, LATENCY_SPAN, stall->name));
}

/* Who holds a CPU shows without any waiter's stack, and there are no spans until a program has
 * some. */
static unsigned kinds_to_poll(const struct watch *watch)
{
	bool has_spans = watch->programs.rings.count || watch->latency->config->spans.count;
	return OPEN_KINDS & ~KIND_BIT(LATENCY_RUNQ) & ~(has_spans ? 0 : KIND_BIT(LATENCY_SPAN));
}

int watch_stacks(struct watch *watch, int fd)
{
	/* It is of no use once the stall is over, and stalls come with busy CPUs. */
	setpriority(PRIO_PROCESS, 0, -20);
	AUTO_VALUE(stack_taker_clear) struct stack_taker taker = {watch->latency, watch->ring};
	uint64_t quiet_due_ns = 0, period_ns = 0;
	while (rest(watch, fd, period_ns)) {
		unsigned kinds = kinds_to_poll(watch);
		uint64_t least_ns = slow_least(watch->rules, kinds), now_ns = monotonic_ns();
		period_ns = LESSER(GREATER(least_ns / 4, POLL_MIN_NS), QUIET_POLL_NS);
		struct brewing brewing = {watch};
		open_waits_visit(watch->latency, kinds, BREWING_PERCENT, 0, consider_wait,
				 &brewing);
		watched_rings_visit(&watch->programs, least_ns / 100 * BREWING_PERCENT,
				    consider_span, &brewing);
		if (brewing.threshold_ns) {
			take_wait_stacks(&taker,
					 &(struct stack_wish){brewing.threshold_ns / 8,
							      STALL_STACKS, 0, &brewing.stall});
		} else if (now_ns >= quiet_due_ns) {
			take_wait_stacks(&taker, &(struct stack_wish){QUIET_WAIT_NS, QUIET_STACKS});
			quiet_due_ns = now_ns + QUIET_POLL_NS;
		}
	}
	return 0;
}
