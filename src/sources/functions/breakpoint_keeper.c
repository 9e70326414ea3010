#include "breakpoint_keeper.h"

#include "clocks.h"
#include "open_calls.h"
#include "probe_events.h"
#include "return_sites.h"
#include "scheduler.skel.h"
#include "scope_threads.h"
#include "tracing.h"

#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>

#define START_MAX_MS 120000
#define STOP_MAX_MS 30000
#define RESTART_INTERVAL_NS NS_PER_S
#define INSPECTION_INTERVAL_NS (200 * NS_PER_MS)
/* Inspecting calls and following the scope may each take one part in this many of a CPU. The latter
 * may run ahead of its share by the burst. */
#define WORK_SHARE 10
#define WORK_BURST_NS (2 * NS_PER_S)

#define CAN_KEEP_PROBES (CAN_INSPECT | CAN(DAC_OVERRIDE) | CAN(BPF) | CAN(PERFMON) | CAN(SYS_NICE))

/* The worker sends a `struct error`: an empty one once it is ready, and any for a failure. */
struct probe_worker {
	const struct breakpoint_keeper *keeper;
	int fd;
	struct scope_threads threads;
	struct return_sites sites;
	uint64_t inspection_due_ns;
	uint64_t worked_until_ns; /* until when its work so far uses up its share */
	bool has_reported_failure;
};

static int set_new_breakpoints(struct probe_worker *worker, struct error *err)
{
	const struct source_setup *setup = worker->keeper->setup;
	int r = breakpoints_define(setup->breakpoints, worker->keeper->tracefs_fd,
				   scope_is_machine(setup->scope), err);
	return r < 0 ? r : scope_threads_update(&worker->threads, true, err);
}

static uint64_t paused_until_ns(const struct probe_worker *worker)
{
	return worker->worked_until_ns - LESSER(worker->worked_until_ns, WORK_BURST_NS);
}

static void serve(struct probe_worker *worker)
{
	const struct source_setup *setup = worker->keeper->setup;
	struct error err;
	int r = 0;
	return_sites_plan(&worker->sites);
	if (setup->breakpoints->defined_count < setup->breakpoints->events.count)
		r = set_new_breakpoints(worker, &err);
	return_sites_settle(&worker->sites, r == 0);
	if (r == 0 && monotonic_ns() >= paused_until_ns(worker)) {
		uint64_t now_ns = monotonic_ns(), before_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
		r = scope_threads_update(&worker->threads, false, &err);
		uint64_t spent_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
		worker->worked_until_ns =
			GREATER(worker->worked_until_ns, now_ns) + spent_ns * WORK_SHARE;
	}
	if (r < 0 && !worker->has_reported_failure)
		worker->has_reported_failure = worker_send(worker->fd, &err, sizeof(err)) == 0;
	if (monotonic_ns() >= worker->inspection_due_ns) {
		uint64_t before_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
		open_calls_inspect(worker->keeper->latency);
		uint64_t pause_ns = (clock_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns) * WORK_SHARE;
		worker->inspection_due_ns =
			monotonic_ns() + GREATER(pause_ns, INSPECTION_INTERVAL_NS);
	}
}

/* False once the recorder has stopped, or is gone. */
static bool await_work(const struct probe_worker *worker)
{
	bool is_paused = monotonic_ns() < paused_until_ns(worker);
	uint64_t due_ns = is_paused ? paused_until_ns(worker) : worker->threads.due_ns;
	struct pollfd polled[] = {
		{.fd = worker->fd, .events = POLLIN},
		{.fd = return_sites_fd(&worker->sites), .events = POLLIN},
		{.fd = is_paused ? -1 : worker->threads.reports_fd, .events = POLLIN}};
	poll(polled, ARRAY_SIZE(polled), ms_until(LESSER(due_ns, worker->inspection_due_ns)));
	return !polled[0].revents;
}

static int begin_work(struct probe_worker *worker, struct error *err)
{
	const struct source_setup *setup = worker->keeper->setup;
	capabilities_try(CAN_KEEP_PROBES);
	capabilities_keep(perf_is_allowed() ? CAN_KEEP_PROBES : CAN_KEEP_PROBES | CAN(SYS_ADMIN));
	/* A call may be waiting for its probe, and busy CPUs are when that matters. */
	setpriority(PRIO_PROCESS, 0, -20);
	if (setup->tracing)
		user_probes_ignore(&setup->tracing->user_probes, (uint32_t)getpid());
	int r = scope_threads_start(&worker->threads, err);
	if (r == 0 && worker->keeper->latency) {
		open_calls_forget(worker->keeper->latency);
		if ((r = return_sites_start(&worker->sites)) < 0)
			return fail_code(err, r, "cannot follow the timed functions");
	}
	return r < 0 ? r : set_new_breakpoints(worker, err);
}

static int run_worker(void *context, int fd)
{
	const struct breakpoint_keeper *keeper = context;
	const struct source_setup *setup = keeper->setup;
	struct probe_worker worker = {
		.keeper = keeper,
		.fd = fd,
		.threads = {.scope = setup->scope, .breakpoints = setup->breakpoints},
		.sites = {.latency = keeper->latency, .breakpoints = setup->breakpoints},
		.inspection_due_ns = keeper->latency ? 0 : UINT64_MAX,
	};
	struct error err = {""};
	int r = begin_work(&worker, &err);
	worker_send(fd, r < 0 ? &err : &(struct error){""}, sizeof(err));
	while (r == 0 && await_work(&worker))
		serve(&worker);
	scope_threads_clear(&worker.threads);
	breakpoints_clear(setup->breakpoints, keeper->tracefs_fd);
	return 0;
}

static void on_message(void *context)
{
	struct breakpoint_keeper *keeper = context;
	const struct source_setup *setup = keeper->setup;
	struct error cause = {""};
	if (worker_receive(&keeper->worker, &cause, sizeof(cause)) == 0) {
		loop_forget(setup->loop, keeper->worker.fd);
		worker_finish(&keeper->worker, &cause);
		probes_sweep(keeper->tracefs_fd);
	}
	if (*cause.message)
		setup->notice(setup->context, 0, "some calls of probed functions are missed",
			      &cause);
}

static int start_worker(struct breakpoint_keeper *keeper, struct error *err)
{
	const struct source_setup *setup = keeper->setup;
	AUTO_VALUE(bytes_clear) struct bytes kept = {0};
	bytes_append(&kept, &keeper->tracefs_fd, sizeof(int));
	vec_each(event, &setup->breakpoints->events)
		bytes_append(&kept, (int[]){event->program_fd, event->file_fd}, 2 * sizeof(int));
	if (keeper->latency) {
		const struct scheduler_bpf *bpf = keeper->latency->bpf;
		const int fds[] = {bpf_program__fd(bpf->progs.lb_look_at),
				   bpf_program__fd(bpf->progs.lb_call_found),
				   bpf_map__fd(bpf->maps.lb_calls),
				   bpf_map__fd(bpf->maps.lb_call_places),
				   bpf_map__fd(bpf->maps.lb_seen_sites),
				   bpf_map__fd(bpf->maps.lb_site_asks),
				   bpf_map__fd(bpf->maps.lb_go_unwound)};
		bytes_append(&kept, fds, sizeof(fds));
	}
	struct worker_job job = {.name = "lookback-probes",
				 .run = run_worker,
				 .context = keeper,
				 .keep_fds = (const int *)kept.data,
				 .keep_count = kept.size / sizeof(int),
				 .outlives_parent = true,
				 .capabilities = CAN_KEEP_PROBES | CAN(SYS_ADMIN)};
	int r = kept.failed ? fail_memory(err) : worker_start(&job, &keeper->worker, err);
	return r < 0 ? r : loop_watch(setup->loop, keeper->worker.fd, on_message, keeper, err);
}

static void restart_if_gone(void *context)
{
	struct breakpoint_keeper *keeper = context;
	if (!keeper->worker.pid)
		start_worker(keeper, NULL);
}

int breakpoint_keeper_start(struct breakpoint_keeper *keeper, struct error *err)
{
	keeper->tracefs_fd = tracefs_open(err);
	int r = keeper->tracefs_fd < 0 ? keeper->tracefs_fd : start_worker(keeper, err);
	if (r < 0)
		return r;
	struct error answer = {"the worker that sets probes in programs did not answer"};
	poll(&(struct pollfd){.fd = keeper->worker.fd, .events = POLLIN}, 1, START_MAX_MS);
	worker_receive(&keeper->worker, &answer, sizeof(answer));
	if (*answer.message)
		return fail(err, -EIO, "%s", answer.message);
	return loop_every(keeper->setup->loop, RESTART_INTERVAL_NS, restart_if_gone, keeper, err);
}

void breakpoint_keeper_stop(struct breakpoint_keeper *keeper)
{
	loop_cancel(keeper->setup->loop, keeper);
	if (keeper->worker.pid) {
		loop_forget(keeper->setup->loop, keeper->worker.fd);
		shutdown(keeper->worker.fd, SHUT_WR);
		poll(&(struct pollfd){.fd = keeper->worker.fd, .events = POLLRDHUP}, 1,
		     STOP_MAX_MS);
		worker_abandon(&keeper->worker);
	}
	close_fd(&keeper->tracefs_fd);
}
