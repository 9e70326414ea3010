#include "watchers.h"

#include "clocks.h"
#include "live_unwinding.h"
#include "long_stalls.h"
#include "programs.h"
#include "triggers.h"
#include "watch.h"

#include <sys/socket.h>

#define RESTART_INTERVAL_NS (5 * NS_PER_S)
/* From the last sight of a stall until its snapshot has surely begun, without --after. */
#define KEEPING_NS (2 * NS_PER_S)

struct watcher {
	struct watchers *all;
	const char *name;
	int (*run)(struct watch *watch, int fd); /* NULL if it is not needed */
	uint64_t capabilities;
	bool follows_programs;
	struct worker worker;
};

struct watchers {
	const struct recorder_parts *parts;
	struct latency *latency;
	struct watcher each[3];
};

static bool has_rule_for(const struct watchers *watchers, unsigned kinds)
{
	return slow_least(&watchers->parts->config->capture.latency.rules, kinds) != UINT64_MAX;
}

static bool is_watched(const struct watchers *watchers, const struct greeting *greeting)
{
	return has_rule_for(watchers, KIND_BIT(LATENCY_SPAN)) &&
	       capture_is_in_scope(watchers->parts->capture, greeting->pid);
}

static int run_watcher(void *context, int fd)
{
	const struct watcher *watcher = context;
	const struct watchers *all = watcher->all;
	struct programs_view programs = programs_view(all->parts->programs);
	const struct recorder_config *config = all->parts->config;
	struct watch watch = {
		.rules = &config->capture.latency.rules,
		.latency = all->latency,
		.ring = capture_sources(all->parts->capture)->wait_ring,
		.unwinding = capture_sources(all->parts->capture)->live_unwinding,
		.folder_fd = programs.folder_fd,
		.quiet_ns = GREATER(config->capture.latency.cooldown_ns, config->after_ns)};
	for (const struct greeting *greeting = programs.greetings;
	     greeting && greeting < programs.greetings + programs.greeting_count; greeting++)
		if (watcher->follows_programs && is_watched(all, greeting))
			watched_rings_add(&watch.programs, watch.folder_fd, greeting->ring_id,
					  greeting->pid, greeting->uid);
	return watcher->run(&watch, fd);
}

static void act_on(const struct watcher *watcher, const struct overdue *overdue)
{
	const struct recorder_parts *parts = watcher->all->parts;
	if (overdue->news == STALL_IS_OLDEST) {
		long_stalls_keep(capture_sources(parts->capture)->long_stalls,
				 overdue->stall.start_ns,
				 monotonic_ns() + parts->config->after_ns + KEEPING_NS);
		return;
	}
	struct trigger trigger = {.uid = overdue->uid,
				  .stall = &overdue->stall,
				  .comm = overdue->comm,
				  .has_inner_tid = overdue->has_inner_tid,
				  .first_due_ns = overdue->due_ns,
				  .has_ended = overdue->news == STALL_HAS_ENDED};
	if (triggers_fire(parts->triggers, &trigger) && !trigger.has_ended)
		send(watcher->worker.fd, overdue, sizeof(*overdue), MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void on_message(void *context)
{
	struct watcher *watcher = context;
	struct overdue overdue;
	ssize_t size = worker_receive(&watcher->worker, &overdue, sizeof(overdue));
	if (size == sizeof(overdue))
		act_on(watcher, &overdue);
	else if (size == 0)
		worker_abandon(&watcher->worker);
}

static void start_missing(void *context)
{
	struct watchers *watchers = context;
	int keep[LATENCY_FDS + 2] = {
		programs_view(watchers->parts->programs).folder_fd,
		live_unwinding_fd(capture_sources(watchers->parts->capture)->live_unwinding)};
	latency_fds(watchers->latency, keep + 2);
	for (struct watcher *watcher = watchers->each;
	     watcher < watchers->each + ARRAY_SIZE(watchers->each); watcher++) {
		struct worker_job job = {.name = watcher->name,
					 .run = run_watcher,
					 .context = watcher,
					 .keep_fds = keep,
					 .keep_count = ARRAY_SIZE(keep),
					 .capabilities = watcher->capabilities};
		if (watcher->run && !watcher->worker.pid &&
		    worker_start(&job, &watcher->worker, NULL) == 0)
			worker_watch(&watcher->worker, watchers->parts->loop, on_message, watcher,
				     NULL);
	}
}

static void on_breach(void *context, const struct stall *stall, const struct task_occurrence *who)
{
	const struct watchers *watchers = context;
	uint32_t uid = kind_facts(stall->kind)->of_machine ? NO_USER : who->uid;
	triggers_fire(watchers->parts->triggers,
		      &(struct trigger){.uid = uid, .stall = stall, .comm = who->comm});
}

void watchers_catch_up(struct watchers *watchers)
{
	if (watchers && watchers->latency)
		latency_drain(watchers->latency);
}

static void on_breaches(void *context)
{
	watchers_catch_up(context);
}

int watchers_start(const struct recorder_parts *parts, struct watchers **ret, struct error *err)
{
	AUTO(watchers_free) struct watchers *watchers = calloc(1, sizeof(*watchers));
	if (!watchers)
		return fail_memory(err);
	struct latency *latency = capture_sources(parts->capture)->latency;
	*watchers = (struct watchers){.parts = parts, .latency = latency};
	if (has_rule_for(watchers, kinds_with(KIND_CAN_BE_OPEN)))
		watchers->each[0] =
			(struct watcher){.all = watchers,
					 .name = "lookback-watch",
					 .run = watch_overdue,
					 .capabilities = CAN_READ_FILES | CAN(SYS_PTRACE),
					 .follows_programs = true};
	if (capture_sources(parts->capture)->wait_ring)
		watchers->each[1] = (struct watcher){.all = watchers,
						     .name = "lookback-stacks",
						     .run = watch_stacks,
						     .capabilities = CAN_INSPECT | CAN(SYS_NICE),
						     .follows_programs = true};
	if (capture_sources(parts->capture)->live_unwinding)
		watchers->each[2] = (struct watcher){.all = watchers,
						     .name = "lookback-unwind",
						     .run = watch_copies,
						     .capabilities = CAN_INSPECT | CAN(SYS_NICE)};
	int r = loop_every(parts->loop, RESTART_INTERVAL_NS, start_missing, watchers, err);
	if (r == 0 && latency) {
		latency->on_breach = on_breach;
		latency->context = watchers;
		r = loop_watch(parts->loop, latency_breach_fd(latency), on_breaches, watchers, err);
	}
	if (r < 0)
		return r;
	start_missing(watchers);
	*ret = TAKE(watchers);
	return 0;
}

void watchers_free(struct watchers *watchers)
{
	if (!watchers)
		return;
	loop_cancel(watchers->parts->loop, watchers);
	if (watchers->latency)
		loop_forget(watchers->parts->loop, latency_breach_fd(watchers->latency));
	for (size_t i = 0; i < ARRAY_SIZE(watchers->each); i++)
		worker_abandon(&watchers->each[i].worker);
	free(watchers);
}

void watchers_add_ring(struct watchers *watchers, const struct greeting *greeting)
{
	for (size_t i = 0; i < ARRAY_SIZE(watchers->each); i++)
		if (watchers->each[i].worker.pid && watchers->each[i].follows_programs &&
		    is_watched(watchers, greeting))
			send(watchers->each[i].worker.fd, greeting, sizeof(*greeting),
			     MSG_DONTWAIT | MSG_NOSIGNAL);
}
