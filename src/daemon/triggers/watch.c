#include "watch.h"

#include "clocks.h"
#include "live_unwinding.h"
#include "open_waits.h"
#include "packets.h"
#include "proc_task.h"
#include "triggers.h"

#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>

#define QUIET_POLL_NS (250 * NS_PER_MS)
#define POLL_MIN_NS (5 * NS_PER_MS)
#define QUIET_WAIT_NS (20 * NS_PER_MS)
#define REPEATS_MAX 64
#define FOLLOWED_MAX 1024
#define QUIET_STACKS 4
#define STALL_STACKS 32
/* Many stacks are taken from this share of a stall's threshold until this long past it. */
#define ONGOING_PERCENT 40
#define ONGOING_AFTER_NS (2 * OPEN_GRACE_NS)
/* The evidence of a stall is kept from this age to that. Some never end. */
#define KEPT_FROM_NS (100 * NS_PER_MS)
#define KEPT_UNTIL_NS (60 * NS_PER_S)
/* In a long stall, a wait matters if it has lasted this part of it. */
#define LONG_STALL_WAIT_DIVISOR 16

/* Ends early to take in messages. Returns false once the recorder is gone. */
static bool sleep_for(struct watch *watch, int fd, uint64_t ns)
{
	struct timespec timeout = ns_timespec(ns);
	if (ppoll(&(struct pollfd){fd, POLLIN, 0}, 1, &timeout, NULL) <= 0)
		return true;
	union {
		struct greeting greeting;
		struct overdue overdue;
	} message;
	ssize_t size;
	while ((size = packet_receive(fd, &message, sizeof(message), MSG_DONTWAIT)) > 0) {
		const struct greeting *greeting = &message.greeting;
		if (size == sizeof(*greeting))
			watched_rings_add(&watch->programs, watch->folder_fd, greeting->ring_id,
					  greeting->pid, greeting->uid);
		else if (watch->followed.count < FOLLOWED_MAX)
			(void)vec_push(&watch->followed,
				       (struct followed){.overdue = message.overdue});
	}
	return size != 0;
}

struct round {
	struct watch *watch;
	int fd;
	uint64_t since_ns; /* what was due by then, an earlier round has seen */
	uint64_t now_ns;
	uint64_t oldest_ns; /* the start of the oldest stall whose evidence is to be kept */
	struct oldest_waits oldest_waits;
	unsigned repeats;
};

/* A cooldown may suppress the report, and a stall that never ends has no other, so it repeats. */
static void report_if_due(struct round *round, struct overdue *overdue, uint64_t threshold_ns)
{
	const struct stall *stall = &overdue->stall;
	vec_each(followed, &round->watch->followed)
		if (stall_is_same(&followed->overdue.stall, stall))
			followed->seen_ns = round->now_ns;
	uint64_t due_ns = stall->start_ns + threshold_ns + OPEN_GRACE_NS;
	if (threshold_ns == UINT64_MAX || due_ns > round->now_ns)
		return;
	if (due_ns <= round->since_ns) {
		if (round->now_ns - due_ns > round->watch->quiet_ns + OPEN_GRACE_NS ||
		    round->repeats++ >= REPEATS_MAX)
			return;
		overdue->due_ns = due_ns;
	}
	/* A thread may have exited within its span. */
	if (!overdue->has_inner_tid || stall->tid == ID_UNKNOWN ||
	    proc_task_outer_tid(stall->pid, stall->tid))
		worker_send(round->fd, overdue, sizeof(*overdue));
}

static void check_wait(void *context, const struct task_occurrence *seen, uint64_t since_ns)
{
	struct round *round = context;
	const struct latency *latency = round->watch->latency;
	struct task_occurrence who = *seen;
	uint64_t threshold_ns = open_wait_confirm(latency, &who, since_ns);
	struct overdue overdue = {
		.stall = latency_stall(latency, &who, since_ns + who.what.duration_ns),
		.uid = kind_facts(who.what.kind)->of_machine ? NO_USER : who.uid,
		.table_index = seen->table_index};
	overdue.stall.is_open = true;
	memcpy(overdue.comm, who.comm, sizeof(overdue.comm));
	report_if_due(round, &overdue, threshold_ns);
}

static void check_span(void *context, const struct stall *stall, uint32_t uid)
{
	struct round *round = context;
	report_if_due(round, &(struct overdue){.stall = *stall, .uid = uid, .has_inner_tid = true},
		      slow_threshold(round->watch->rules, LATENCY_SPAN, stall->name));
}

/* A round looks at only some of a crowd of requests, so one that it has not seen may be open. */
static bool goes_on(const struct round *round, const struct followed *followed)
{
	const struct overdue *overdue = &followed->overdue;
	struct task_occurrence who = {.what.kind = overdue->stall.kind,
				      .table_index = overdue->table_index};
	if (kind_is(who.what.kind, KIND_HAS_SERVICES))
		return open_wait_confirm(round->watch->latency, &who, overdue->stall.start_ns) !=
		       UINT64_MAX;
	return followed->seen_ns == round->now_ns;
}

/* Its own trigger says more, but the kernel and the library drop some of a burst. */
static void report_ends(const struct round *round)
{
	struct watch *watch = round->watch;
	size_t kept = 0;
	vec_each(followed, &watch->followed) {
		struct overdue *overdue = &followed->overdue;
		if (goes_on(round, followed)) {
			overdue->stall.duration_ns = round->now_ns - overdue->stall.start_ns;
			watch->followed.items[kept++] = *followed;
		} else {
			overdue->news = STALL_HAS_ENDED;
			worker_send(round->fd, overdue, sizeof(*overdue));
		}
	}
	watch->followed.count = kept;
}

static bool is_older(const struct round *round, uint64_t since_ns)
{
	return since_ns < round->oldest_ns && since_ns + KEPT_UNTIL_NS > round->now_ns;
}

static void compare_wait(void *context, const struct task_occurrence *seen, uint64_t since_ns)
{
	struct round *round = context;
	struct task_occurrence who = *seen;
	if (is_older(round, since_ns) &&
	    open_wait_confirm(round->watch->latency, &who, since_ns) != UINT64_MAX)
		round->oldest_ns = since_ns;
}

static void compare_span(void *context, const struct stall *stall, uint32_t uid)
{
	(void)uid;
	struct round *round = context;
	if (is_older(round, stall->start_ns) &&
	    slow_threshold(round->watch->rules, LATENCY_SPAN, stall->name) != UINT64_MAX)
		round->oldest_ns = stall->start_ns;
}

static void report_oldest(struct round *round)
{
	struct watch *watch = round->watch;
	round->oldest_ns = UINT64_MAX;
	open_waits_visit(watch->latency, &round->oldest_waits, kinds_with(KIND_CAN_BE_OPEN), 0,
			 KEPT_FROM_NS, compare_wait, round);
	watched_rings_visit(&watch->programs, KEPT_FROM_NS, compare_span, round);
	struct overdue oldest = {.news = STALL_IS_OLDEST, .stall.start_ns = round->oldest_ns};
	if (round->oldest_ns != UINT64_MAX)
		worker_send(round->fd, &oldest, sizeof(oldest));
}

int watch_overdue(struct watch *watch, int fd)
{
	struct round round = {.watch = watch, .fd = fd, .now_ns = monotonic_ns()};
	while (sleep_for(watch, fd, QUIET_POLL_NS)) {
		round.repeats = 0;
		round.since_ns = round.now_ns;
		round.now_ns = monotonic_ns();
		if (watch->latency) {
			open_waits_note_skips(watch->latency);
			report_oldest(&round);
			open_waits_visit(watch->latency, &round.oldest_waits,
					 kinds_with(KIND_CAN_BE_OPEN), 100, OPEN_GRACE_NS,
					 check_wait, &round);
		}
		watched_rings_visit(&watch->programs, OPEN_GRACE_NS, check_span, &round);
		report_ends(&round);
	}
	return 0;
}

/* The youngest stall that is under way. */
struct ongoing_stall {
	const struct watch *watch;
	struct stall stall;
	uint64_t threshold_ns; /* 0 while there is none */
};

static void consider(struct ongoing_stall *ongoing, const struct stall *stall,
		     uint64_t threshold_ns)
{
	if (threshold_ns == UINT64_MAX ||
	    stall->duration_ns < threshold_ns * ONGOING_PERCENT / 100 ||
	    stall->duration_ns > GREATER(threshold_ns + ONGOING_AFTER_NS, KEPT_UNTIL_NS) ||
	    stall->start_ns < ongoing->stall.start_ns)
		return;
	ongoing->stall = *stall;
	ongoing->threshold_ns = threshold_ns;
}

static void consider_wait(void *context, const struct task_occurrence *seen, uint64_t since_ns)
{
	struct ongoing_stall *ongoing = context;
	const struct latency *latency = ongoing->watch->latency;
	struct task_occurrence who = *seen;
	/* Long polls are always under way, and only a look tells them from stalls. */
	uint64_t threshold_ns = kind_is(who.what.kind, KIND_HAS_SERVICES)
					? open_wait_confirm(latency, &who, since_ns)
					: latency->control->least_ns[who.what.kind];
	struct stall stall = latency_stall(latency, &who, since_ns + who.what.duration_ns);
	if (stall.kind == LATENCY_SPAN)
		threshold_ns = slow_threshold(ongoing->watch->rules, stall.kind, stall.name);
	consider(ongoing, &stall, threshold_ns);
}

static void consider_span(void *context, const struct stall *stall, uint32_t uid)
{
	(void)uid;
	struct ongoing_stall *ongoing = context;
	consider(ongoing, stall, slow_threshold(ongoing->watch->rules, LATENCY_SPAN, stall->name));
}

/* A wait for a CPU is explained without the waiter's stack. Spans matter only if there are any. */
static unsigned kinds_to_poll(const struct watch *watch)
{
	bool has_spans = watch->programs.rings.count || watch->latency->config->spans.count;
	return kinds_with(KIND_CAN_BE_OPEN) & ~KIND_BIT(LATENCY_RUNQ) &
	       ~(has_spans ? 0 : KIND_BIT(LATENCY_SPAN));
}

static struct stack_request stacks_for(const struct ongoing_stall *ongoing)
{
	const struct stall *stall = &ongoing->stall;
	if (!ongoing->threshold_ns)
		return (struct stack_request){.least_wait_ns = QUIET_WAIT_NS, .most = QUIET_STACKS};
	if (stall->duration_ns <= ongoing->threshold_ns + ONGOING_AFTER_NS)
		return (struct stack_request){.least_wait_ns = ongoing->threshold_ns / 8,
					      .most = STALL_STACKS,
					      .stall = stall};
	return (struct stack_request){.least_wait_ns = stall->duration_ns / LONG_STALL_WAIT_DIVISOR,
				      .most = QUIET_STACKS,
				      .stall = stall};
}

/* Spans are polled at their full rate, since nothing says when the oldest began. */
static uint64_t next_period_ns(const struct watch *watch, unsigned kinds, uint64_t visit_in_ns)
{
	uint64_t shortest_ns =
		GREATER(slow_least(watch->rules, kinds) / POLLS_PER_THRESHOLD, POLL_MIN_NS);
	uint64_t of_spans_ns =
		slow_least(watch->rules, kinds & KIND_BIT(LATENCY_SPAN)) / POLLS_PER_THRESHOLD;
	return LESSER(GREATER(LESSER(visit_in_ns, of_spans_ns), shortest_ns), QUIET_POLL_NS);
}

int watch_stacks(struct watch *watch, int fd)
{
	/* A stack is of no use once its stall is over, and stalls come with busy CPUs. */
	setpriority(PRIO_PROCESS, 0, -20);
	AUTO_VALUE(stack_taker_clear)
	struct stack_taker taker = {.latency = watch->latency, .ring = watch->ring};
	struct oldest_waits oldest = {0};
	uint64_t quiet_due_ns = 0, period_ns = 0;
	while (sleep_for(watch, fd, period_ns)) {
		unsigned kinds = kinds_to_poll(watch);
		uint64_t least_ns = slow_least(watch->rules, kinds), now_ns = monotonic_ns();
		struct ongoing_stall ongoing = {.watch = watch};
		uint64_t visit_ns = open_waits_visit(watch->latency, &oldest, kinds,
						     ONGOING_PERCENT, 0, consider_wait, &ongoing);
		watched_rings_visit(&watch->programs, least_ns / 100 * ONGOING_PERCENT,
				    consider_span, &ongoing);
		period_ns = next_period_ns(
			watch, kinds,
			ongoing.threshold_ns || visit_ns < now_ns ? 0 : visit_ns - now_ns);
		struct stack_request request = stacks_for(&ongoing);
		if (request.most == QUIET_STACKS && now_ns < quiet_due_ns)
			continue;
		take_wait_stacks(&taker, &request);
		quiet_due_ns = now_ns + QUIET_POLL_NS;
	}
	return 0;
}

int watch_copies(struct watch *watch, int fd)
{
	/* While it reads a process, that one may have to wait for the lock on its mappings. */
	setpriority(PRIO_PROCESS, 0, -20);
	return live_unwinding_run(watch->unwinding, fd);
}
