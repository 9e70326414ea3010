/* Answers what comes through the control socket. */
#include "clocks.h"
#include "control_socket.h"
#include "fileio.h"
#include "kernel_memory.h"
#include "recorder.h"
#include "recorder_inside.h"

#define STOP_CLIENTS_MAX 64

/* Pages that are shared with the kernel or with other programs are left out. */
static uint64_t private_memory_bytes(void)
{
	char text[4096];
	if (read_text(AT_FDCWD, "/proc/self/status", text, sizeof(text)) < 0)
		return 0;
	const char *line = strstr(text, "\nRssAnon:");
	return line ? strtoull(line + strlen("\nRssAnon:"), NULL, 10) * KIB : 0;
}

/* That stream's capacity has the kernel's own buffers, and our rings beside them. */
static uint64_t ftrace_buffer_bytes(const struct capture_view *view)
{
	uint64_t bytes = view->summary.streams[STREAM_TRACE].capacity_bytes;
	vec_each(ring, &view->rings)
		if (ring->stream == STREAM_TRACE)
			bytes -= LESSER(bytes, (uint64_t)ring->page_count * PAGE_BYTES);
	return bytes;
}

static void add_saver_figures(const struct saver *saver, struct bytes *reply)
{
	struct saver_figures figures = saver_figures(saver);
	pairs_add(reply, "dir", figures.dir);
	pairs_add_number(reply, "snapshots.saved", figures.saved);
	pairs_add_number(reply, "snapshots.failed", figures.failed);
	pairs_add_number(reply, "snapshots.pending", figures.pending);
	pairs_add_number(reply, "hooks.failed", figures.hooks_failed);
	pairs_add_number(reply, "hooks.pending", figures.hooks_pending);
	if (figures.last_path)
		pairs_add(reply, "snapshots.last_path", figures.last_path);
	if (figures.last_error)
		pairs_add(reply, "snapshots.last_error", figures.last_error);
}

static void add_trigger_counts(const struct recorder *recorder, struct bytes *reply)
{
	struct trigger_counts counts = triggers_count(recorder->parts.triggers);
	pairs_add_number(reply, "triggers.fired", counts.fired);
	pairs_add_number(reply, "triggers.suppressed", recorder_count_suppressed(recorder));
	pairs_add_number(reply, "triggers.event", counts.events);
	pairs_add_number(reply, "triggers.program", counts.programs);
	for (unsigned kind = 0; kind < LATENCY_KIND_END; kind++) {
		struct error key;
		error_set(&key, "triggers.%s", kind_facts(kind)->name);
		pairs_add_number(reply, key.message, counts.stalls[kind]);
	}
}

int recorder_describe(void *context, struct bytes *reply, struct error *err)
{
	struct recorder *recorder = context;
	AUTO_VALUE(capture_view_clear) struct capture_view view = {0};
	if (!recorder->parts.capture)
		return fail(err, -ESHUTDOWN, "the recorder is stopping");
	int r = capture_view(recorder->parts.capture, &view, err);
	if (r < 0)
		return r;
	capture_view_measure(&view);
	summary_encode(&view.summary, reply);
	pairs_add_number(reply, "pid", (uint64_t)getpid());
	pairs_add(reply, "runtime_dir", recorder->parts.runtime.path);
	pairs_add_number(reply, "cpu_since_ns", recorder->started_ns);
	pairs_add_number(reply, "cpu_ns",
			 clock_ns(CLOCK_PROCESS_CPUTIME_ID) + workers_cpu_ns() -
				 recorder->cpu_at_start_ns);
	pairs_add_number(reply, "memory_bytes", private_memory_bytes() + view.overhead_bytes);
	pairs_add_number(reply, "kernel_bytes", kernel_memory_bytes() + ftrace_buffer_bytes(&view));
	pairs_add_number(reply, "state.capacity_bytes", view.state.capacity_bytes);
	pairs_add_number(reply, "state.used_bytes", view.state.used_bytes);
	pairs_add_number(reply, "state.gaps", view.state.gaps);
	pairs_add_number(reply, "state.lost", view.state.lost);
	programs_catch_up(recorder->parts.programs);
	struct programs_view programs = programs_view(recorder->parts.programs);
	pairs_add_number(reply, "programs.rings", programs.greeting_count);
	pairs_add_number(reply, "programs.retired", programs.retired);
	pairs_add_number(reply, "programs.without_ring", programs.without_ring);
	add_trigger_counts(recorder, reply);
	if (recorder->parts.config->path)
		pairs_add(reply, "config.path", recorder->parts.config->path);
	if (*recorder->reload_error.message)
		pairs_add(reply, "config.error", recorder->reload_error.message);
	if (*recorder->restart_keys.message)
		pairs_add(reply, "config.restart", recorder->restart_keys.message);
	add_saver_figures(recorder->parts.saver, reply);
	persistence_describe(recorder->persistence, reply);
	const struct stream_figures *streamed = streams_figures(recorder->streams);
	if (streamed) {
		pairs_add_number(reply, "stream.segments", streamed->segments);
		pairs_add_number(reply, "stream.bytes", streamed->bytes);
		pairs_add_number(reply, "stream.events", streamed->events);
		pairs_add_number(reply, "stream.lost", streamed->lost);
	}
	return 0;
}

static void answer_status(struct recorder *recorder, const struct bytes *request, int client_fd)
{
	(void)request;
	AUTO_VALUE(bytes_clear) struct bytes reply = {0};
	struct error err;
	if (recorder_describe(recorder, &reply, &err) < 0) {
		control_refuse(client_fd, err.message);
		return;
	}
	streams_flush(recorder->streams);
	control_reply(client_fd, &reply);
}

static void answer_ping(struct recorder *recorder, const struct bytes *request, int client_fd)
{
	(void)recorder;
	(void)request;
	AUTO_VALUE(bytes_clear) struct bytes reply = {0};
	pairs_add(&reply, "ok", "1");
	control_reply(client_fd, &reply);
}

static void answer_reload(struct recorder *recorder, const struct bytes *request, int client_fd)
{
	(void)request;
	struct error err;
	if (recorder_reload(recorder, &err) < 0) {
		control_refuse(client_fd, err.message);
		return;
	}
	AUTO_VALUE(bytes_clear) struct bytes reply = {0};
	pairs_add(&reply, "config.path", recorder->parts.config->path);
	if (*recorder->restart_keys.message)
		pairs_add(&reply, "config.restart", recorder->restart_keys.message);
	if (metrics_warning(&recorder->parts.config->metrics))
		pairs_add(&reply, "warning", metrics_warning(&recorder->parts.config->metrics));
	size_t position = 0;
	for (const char *notice;
	     (notice = capture_rule_notice(recorder->parts.capture, &position));)
		pairs_add(&reply, "warning", notice);
	control_reply(client_fd, &reply);
}

static void answer_snapshot(struct recorder *recorder, const struct bytes *request, int client_fd)
{
	const char *reason = pairs_text(request, "reason");
	if (recorder->stopping)
		control_refuse(client_fd, "the recorder is stopping, and takes its last snapshot");
	else if (reason && strlen(reason) > REASON_MAX_BYTES)
		control_refuse(client_fd, "the reason is too long");
	else
		recorder_save_for(recorder, "request", reason ? reason : "requested", false,
				  client_fd);
}

static void answer_profiles(struct recorder *recorder, const struct bytes *request, int client_fd)
{
	programs_catch_up(recorder->parts.programs);
	if (recorder->stopping) {
		control_refuse(client_fd, "the recorder is stopping");
		return;
	}
	const char *command = pairs_text(request, "command");
	if (strcmp(command, "reset") == 0)
		capture_reset_profiles(recorder->parts.capture);
	struct bytes job = {0};
	pairs_add(&job, "command", command);
	job_queue_add(&recorder->live, &job, client_fd);
}

static void answer_stop(struct recorder *recorder, const struct bytes *request, int client_fd)
{
	recorder->parts.runtime.is_left |= pairs_text(request, "leave") != NULL;
	recorder_stop(recorder, "stop", "stopped");
	if (recorder->stop_clients.count == STOP_CLIENTS_MAX ||
	    !vec_push(&recorder->stop_clients, client_fd))
		control_refuse(client_fd, "the recorder is stopping");
}

void recorder_answer(void *context, const struct bytes *request, int client_fd)
{
	static const struct {
		const char *name;
		void (*answer)(struct recorder *recorder, const struct bytes *request,
			       int client_fd);
	} commands[] = {
		{"status", answer_status},     {"snapshot", answer_snapshot},
		{"profiles", answer_profiles}, {"reset", answer_profiles},
		{"stop", answer_stop},	       {"reload", answer_reload},
		{PING_COMMAND, answer_ping},
	};
	const char *name = pairs_text(request, "command");
	for (size_t i = 0; name && i < ARRAY_SIZE(commands); i++) {
		if (strcmp(name, commands[i].name) == 0) {
			commands[i].answer(context, request, client_fd);
			return;
		}
	}
	control_refuse(client_fd,
		       "this recorder (" LOOKBACK_VERSION ") does not know that request");
}
