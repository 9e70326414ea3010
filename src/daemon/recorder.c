#include "recorder.h"

#include "clocks.h"
#include "console.h"
#include "descriptors.h"
#include "latency_programs.h"
#include "proc_task.h"
#include "real_root.h"
#include "recorder_inside.h"
#include "save.h"
#include "tracing.h"

/* With this many snapshots under way, a trigger takes none. */
#define OTHERS_PENDING_MAX 2
#define OWN_PENDING_MAX 4
#define TRIAL_RETRY_NS (50 * NS_PER_MS)
/* A client, its workers and the pins need this many. Without them nothing could be saved. */
#define WORKING_DESCRIPTORS 16

uint64_t recorder_count_suppressed(const struct recorder *recorder)
{
	const struct latency *latency = capture_sources(recorder->parts.capture)->latency;
	return triggers_count(recorder->parts.triggers).suppressed + recorder->passed_over +
	       (latency ? latency->control->suppressed : 0);
}

static void submit(struct recorder *recorder, struct save_request request, int client_fd)
{
	request.triggers_suppressed = recorder_count_suppressed(recorder);
	streams_flush(recorder->streams);
	saver_save(recorder->parts.saver, &request, client_fd);
}

void recorder_save_for(struct recorder *recorder, const char *trigger, const char *reason,
		       bool is_last, int client_fd)
{
	programs_catch_up(recorder->parts.programs);
	watchers_catch_up(recorder->watchers);
	if (is_last)
		triggers_flush(recorder->parts.triggers);
	struct save_request request = {.trigger = trigger, .is_last = is_last};
	snprintf(request.reason, sizeof(request.reason), "%s", reason);
	submit(recorder, request, client_fd);
}

/* The limits keep other users' snapshots out of the queue, and keep workers free for our own. */
static bool save_triggered(void *context, const struct save_request *request)
{
	struct recorder *recorder = context;
	uint64_t pending = saver_figures(recorder->parts.saver).pending;
	if ((recorder->stopping && !pending) ||
	    pending >= (request->by_other_user ? OTHERS_PENDING_MAX : OWN_PENDING_MAX))
		return false;
	submit(recorder, *request, -1);
	return true;
}

static uint64_t try_trial(void *context, uint64_t now_ns)
{
	struct recorder *recorder = context;
	struct saver_figures figures = saver_figures(recorder->parts.saver);
	const struct review_plan *plan = saver_review_plan(recorder->parts.saver);
	if (recorder->stopping ||
	    (!plan->count && recorder_count_suppressed(recorder) == figures.triggers_suppressed))
		return 0;
	if (figures.pending || review_next_trial_ns(plan) > now_ns)
		return GREATER(review_next_trial_ns(plan), now_ns + TRIAL_RETRY_NS);
	submit(recorder, (struct save_request){.trigger = "slow", .is_trial = true}, -1);
	return 0;
}

static void on_trigger(void *context, uint32_t pid, uint32_t uid, const char *reason,
		       const struct stall *span)
{
	struct recorder *recorder = context;
	struct trigger trigger = {
		.uid = uid, .reason = reason, .stall = span, .has_inner_tid = true};
	if (!recorder->stopping && capture_is_in_scope(recorder->parts.capture, pid))
		triggers_fire(recorder->parts.triggers, &trigger);
	else
		recorder->passed_over++;
}

static void on_ring(void *context, const struct greeting *greeting)
{
	const struct recorder *recorder = context;
	persistence_note_ring(recorder->persistence);
	if (recorder->watchers)
		watchers_add_ring(recorder->watchers, greeting);
	if (recorder->streams)
		streams_add_ring(recorder->streams, greeting);
}

static void on_fired(void *context, const struct fired_event *fired)
{
	struct recorder *recorder = context;
	const struct trace_definition *definition = trace_catalog_find(
		state_trace_catalog(capture_sources(recorder->parts.capture)->tracing->defined),
		fired->id);
	/* While the last snapshot is under way, the history is still there for another. */
	bool is_late = recorder->stopping && !saver_figures(recorder->parts.saver).pending;
	recorder->passed_over += fired->count - !is_late;
	if (is_late)
		return;
	struct error reason;
	struct proc_task task;
	error_set(&reason, "%s fired",
		  !definition		? "an event"
		  : definition->is_call ? "a traced function"
					: definition->name);
	if (fired->tid)
		error_set(&reason, "%s in %s (%u)", reason.message,
			  proc_task_read(fired->tid, fired->tid, &task) ? task.name : "thread",
			  fired->tid);
	struct trigger trigger = {.uid = NO_USER, .reason = reason.message, .is_event = true};
	triggers_fire(recorder->parts.triggers, &trigger);
	if (recorder->stopping)
		triggers_flush(recorder->parts.triggers);
}

static struct programs_view view_programs(const void *programs)
{
	return programs_view(programs);
}

static int start_watchers(struct recorder *recorder, struct error *err)
{
	watchers_free(TAKE(recorder->watchers));
	return watchers_start(&recorder->parts, &recorder->watchers, err);
}

static void apply_metrics(struct recorder *recorder)
{
	struct error err;
	int r = metrics_apply(&recorder->parts, recorder_describe, recorder, &recorder->metrics,
			      &err);
	if (r < 0)
		say("warning: %s", err.message);
}

/* It keeps those that workers need, that new CPUs need, and that let `run` signal its command. */
static void drop_capabilities(const struct recorder *recorder)
{
	uint64_t kept = CAN_SAVE | CAN(FOWNER) | CAN(KILL) | CAN(SYS_NICE) | CAN(BPF) |
			CAN(PERFMON) | CAN(IPC_LOCK);
	kept |= recorder->parts.config->persist_dir ? CAN(CHOWN) : 0;
	kept |= root_is_initramfs() ? CAN(SYS_CHROOT) : 0;
	capabilities_try(kept);
	capabilities_keep(capture_can_go_on(recorder->parts.capture) ? kept
								     : kept | CAN(SYS_ADMIN));
}

int recorder_start(const struct recorder_config *config, const struct recorder_listener *listener,
		   struct loop *loop, struct recorder **ret, struct error *err)
{
	AUTO(recorder_free) struct recorder *recorder = calloc(1, sizeof(*recorder));
	if (!recorder)
		return fail_memory(err);
	struct recorder_parts *parts = &recorder->parts;
	*parts = (struct recorder_parts){.loop = loop, .config = config, .listener = *listener};
	int r = runtime_dir_claim(config->runtime_dir, &parts->runtime, err);
	runtime_dir_set_busy(&parts->runtime, true);
	struct control_setup control = {.loop = loop,
					.dir_fd = parts->runtime.fd,
					.name = CONTROL_SOCKET_NAME,
					.handler = recorder_answer,
					.context = recorder};
	/* Before the slow part, so that a client that comes early waits instead of failing. */
	if (r == 0)
		r = control_listen(&control, &recorder->control, err);
	if (r == 0)
		r = saver_new(parts, &parts->saver, err);
	if (r == 0)
		r = metrics_prepare(&config->metrics, err);
	if (r == 0)
		r = persistence_prepare(parts, &recorder->persistence, err);
	struct programs_listener programs = {
		.on_ring = on_ring, .on_trigger = on_trigger, .context = recorder};
	if (r == 0)
		r = programs_start(parts, programs, &parts->programs, err);
	struct capture_setup capture = {
		.loop = loop,
		.pins_dir = config->pins_rings ? parts->runtime.path : NULL,
		.programs = {.view = view_programs, .context = parts->programs}};
	if (r == 0)
		r = capture_start(&config->capture, &capture, &parts->capture, err);
	struct triggers_listener triggers = {
		.save = save_triggered, .try_trial = try_trial, .context = recorder};
	if (r == 0)
		r = triggers_new(parts, triggers, &parts->triggers, err);
	if (r == 0)
		r = start_watchers(recorder, err);
	if (r == 0)
		r = real_root_follow(loop, err);
	if (r == 0)
		r = streams_start(parts, on_fired, recorder, &recorder->streams, err);
	if (r == 0 && capture_boot(parts->capture))
		r = boot_keeper_start(parts, &recorder->boot, err);
	if (r == 0)
		r = descriptors_require(WORKING_DESCRIPTORS, err);
	if (r < 0)
		return r;
	persistence_start(recorder->persistence);
	recorder->is_started = true;
	parts->runtime.is_left = false;
	recorder->live =
		(struct job_queue){.loop = loop, .kind = &live_profiles_kind, .context = parts};
	recorder->started_ns = monotonic_ns();
	recorder->cpu_at_start_ns = clock_ns(CLOCK_PROCESS_CPUTIME_ID) + workers_cpu_ns();
	apply_metrics(recorder);
	drop_capabilities(recorder);
	runtime_dir_set_busy(&recorder->parts.runtime, false);
	*ret = TAKE(recorder);
	return 0;
}

static void apply_config(struct recorder *recorder)
{
	struct error err;
	watchers_catch_up(recorder->watchers);
	capture_apply_rules(recorder->parts.capture);
	streams_apply_rotation(recorder->streams);
	if (programs_apply_rules(recorder->parts.programs, &err) < 0)
		say("warning: %s", err.message);
	if (saver_apply_rotation(recorder->parts.saver, &err) < 0)
		say("warning: %s", err.message);
	if (start_watchers(recorder, &err) < 0)
		say("warning: %s", err.message);
}

int recorder_reload(struct recorder *recorder, struct error *err)
{
	if (recorder->stopping)
		return fail(err, -ESHUTDOWN, "the recorder is stopping");
	runtime_dir_set_busy(&recorder->parts.runtime, true);
	int r = recorder->parts.listener.reload(recorder->parts.listener.context,
						&recorder->restart_keys, err);
	error_set(&recorder->reload_error, "%s", r < 0 ? err->message : "");
	if (r == 0)
		apply_config(recorder);
	apply_metrics(recorder);
	runtime_dir_set_busy(&recorder->parts.runtime, false);
	return r;
}

static void describe_end(const struct recorder *recorder, struct bytes *reply)
{
	const struct bytes *result = saver_figures(recorder->parts.saver).final_result;
	const char *path = pairs_text(result, "path"), *cause = pairs_text(result, "error");
	struct error err;
	error_set(&err, "the recorder has stopped, without its last snapshot: %s",
		  cause ? cause : "it was interrupted");
	pairs_add(reply, path ? "path" : "error", path ? path : err.message);
	pairs_add_number(reply, "pid", (uint64_t)getpid());
}

static enum ending ending_of(const struct recorder *recorder)
{
	if (!recorder->is_started || recorder->parts.runtime.is_left)
		return ENDING_LEAVE;
	return pairs_text(saver_figures(recorder->parts.saver).final_result, "path")
		       ? ENDING_SAVED
		       : ENDING_UNSAVED;
}

void recorder_free(struct recorder *recorder)
{
	if (!recorder)
		return;
	runtime_dir_set_busy(&recorder->parts.runtime, true);
	AUTO_VALUE(bytes_clear) struct bytes reply = {0};
	if (recorder->stop_clients.count)
		describe_end(recorder, &reply);
	persistence_free(recorder->persistence, ending_of(recorder));
	metrics_free(recorder->metrics);
	watchers_free(recorder->watchers);
	triggers_free(recorder->parts.triggers);
	job_queue_clear(&recorder->live);
	streams_free(recorder->streams);
	boot_keeper_free(recorder->boot);
	saver_free(recorder->parts.saver);
	capture_free(recorder->parts.capture);
	programs_free(recorder->parts.programs);
	control_free(recorder->control);
	runtime_dir_release(&recorder->parts.runtime);
	/* Last, so that a new recorder can start as soon as `stop` returns. */
	vec_each(client_fd, &recorder->stop_clients)
		control_reply(*client_fd, &reply);
	vec_clear(&recorder->stop_clients);
	free(recorder);
}

const char *recorder_runtime_dir(const struct recorder *recorder)
{
	return recorder->parts.runtime.path;
}

const char *recorder_snapshot_dir(const struct recorder *recorder)
{
	return saver_figures(recorder->parts.saver).dir;
}

void recorder_save(struct recorder *recorder, const char *trigger, const char *reason)
{
	if (!recorder->stopping)
		recorder_save_for(recorder, trigger, reason, false, -1);
}

void recorder_stop(struct recorder *recorder, const char *trigger, const char *reason)
{
	if (recorder->stopping)
		return;
	if (capture_sources(recorder->parts.capture)->tracing)
		tracing_stop(capture_sources(recorder->parts.capture)->tracing);
	boot_keeper_try_now(recorder->boot);
	recorder_save_for(recorder, trigger, reason, true, -1);
	recorder->stopping = true;
	watchers_free(TAKE(recorder->watchers));
	job_queue_clear(&recorder->live);
}

bool recorder_is_stopping(const struct recorder *recorder)
{
	return recorder->stopping;
}

enum recorder_phase recorder_advance(struct recorder *recorder)
{
	if (!recorder->stopping)
		return RECORDER_RUNNING;
	struct saver_figures figures = saver_figures(recorder->parts.saver);
	if (!figures.pending)
		boot_keeper_free(TAKE(recorder->boot));
	if (!figures.pending && persistence_stop(recorder->persistence) && recorder->streams &&
	    streams_finish(recorder->streams)) {
		if (streams_figures(recorder->streams))
			recorder->parts.listener.on_streamed(recorder->parts.listener.context,
							     figures.dir,
							     streams_figures(recorder->streams));
		runtime_dir_set_busy(&recorder->parts.runtime, true);
		metrics_finish(TAKE(recorder->metrics));
		streams_free(TAKE(recorder->streams));
		capture_free(TAKE(recorder->parts.capture));
		runtime_dir_set_busy(&recorder->parts.runtime, false);
	}
	if (recorder->parts.capture || figures.hooks_pending || figures.rotations_pending)
		return RECORDER_STOPPING;
	return pairs_text(figures.final_result, "path") ? RECORDER_STOPPED
							: RECORDER_STOPPED_UNSAVED;
}
