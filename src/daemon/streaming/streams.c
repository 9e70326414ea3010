#include "streams.h"

#include "console.h"
#include "save.h"
#include "saver.h"
#include "tracing.h"

#include <sys/socket.h>

#define CHECK_INTERVAL_NS (100 * NS_PER_MS)
/* The kernel doubles these sizes. The largest holds seconds of a storm's compressed events. */
#define QUEUE_MIN_BYTES (128 * KIB)
#define QUEUE_MAX_BYTES (4 * MIB)

struct streams {
	const struct recorder_parts *parts;
	fired_callback on_fired;
	void *context;
	struct worker drainer, streamer;
	bool needs_drainer, needs_streamer, is_finishing;
	uint8_t command; /* that the drainer has been given, or 0 */
	int send_fd, receive_fd;
	uint64_t ring_changes;
	struct shared_array figures, cursors;
	struct shared_array rotation; /* so that the streamer sees a change */
};

static int run_drainer(void *context, int fd)
{
	const struct streams *streams = context;
	struct drainer_setup setup = {.parts = streams->parts,
				      .queue_fd = streams->send_fd,
				      .cursors = streams->cursors.data};
	return drainer_run(&setup, fd);
}

static void send_command(struct streams *streams, uint8_t command)
{
	if (streams->drainer.pid && !streams->command &&
	    worker_send(streams->drainer.fd, &command, sizeof(command)) == 0)
		streams->command = command;
}

/* Returns whether it ended as it should. */
static bool reap(struct worker *worker, const char *job)
{
	struct error cause;
	int r = worker_finish(worker, &cause);
	if (r < 0)
		say("warning: %s was interrupted: %s", job, cause.message);
	return r == 0;
}

static void on_drainer(void *context)
{
	struct streams *streams = context;
	struct fired_event fired;
	ssize_t size = worker_receive(&streams->drainer, &fired, sizeof(fired));
	if (size == sizeof(fired))
		streams->on_fired(streams->context, &fired);
	if (size != 0)
		return;
	bool ended_well = reap(&streams->drainer, "the reading of ftrace");
	if (streams->is_finishing && (streams->command == DRAINER_FINISH || !ended_well))
		streams->needs_drainer = false;
	streams->command = 0;
}

static void on_streamer(void *context)
{
	struct streams *streams = context;
	struct error warning;
	ssize_t size = worker_receive(&streams->streamer, warning.message, sizeof(warning.message));
	if (size > 0)
		say("warning: %s", warning.message);
	if (size != 0)
		return;
	reap(&streams->streamer, "the writing of segments");
	/* With the queue closed, a drainer that waits for room in it fails instead of hanging. */
	if (streams->is_finishing) {
		streams->needs_streamer = false;
		close_fd(&streams->receive_fd);
	}
}

/* Both outlive us, so that a recorder that is killed loses none of what it had streamed. */
static int start_worker(struct streams *streams, struct worker_job job, struct worker *worker,
			loop_callback on_message, struct error *err)
{
	job.outlives_parent = true;
	int r = worker_start(&job, worker, err);
	return r < 0 ? r : worker_watch(worker, streams->parts->loop, on_message, streams, err);
}

static int start_streamer(struct streams *streams, struct error *err)
{
	const struct recorder_parts *parts = streams->parts;
	AUTO_VALUE(capture_view_clear) struct capture_view view = {0};
	int r = capture_view(parts->capture, &view, err);
	if (r < 0)
		return r;
	struct streamer_setup streamer = {.dir = saver_figures(parts->saver).dir,
					  .rotation = streams->rotation.data,
					  .view = &view,
					  .programs = programs_view(parts->programs),
					  .queue_fd = streams->receive_fd,
					  .figures = streams->figures.data};
	int keep[CAPTURE_FDS_MAX + 1] = {streams->receive_fd};
	struct worker_job job = {.name = "lookback-stream",
				 .run = streamer_run,
				 .context = &streamer,
				 .keep_fds = keep,
				 .keep_count = 1 + capture_fds(parts->capture, keep + 1),
				 .capabilities = CAN_SAVE};
	return start_worker(streams, job, &streams->streamer, on_streamer, err);
}

static int start_missing(struct streams *streams, struct error *err)
{
	int r = streams->needs_streamer && !streams->streamer.pid ? start_streamer(streams, err)
								  : 0;
	if (r < 0 || !streams->needs_drainer || streams->drainer.pid)
		return r;
	int keep[TRACING_FDS + 1] = {streams->send_fd};
	tracing_fds(capture_sources(streams->parts->capture)->tracing, keep + 1);
	streams->ring_changes = capture_ring_changes(streams->parts->capture);
	struct worker_job job = {.name = "lookback-drain",
				 .run = run_drainer,
				 .context = streams,
				 .keep_fds = keep,
				 .keep_count = ARRAY_SIZE(keep),
				 .capabilities = CAN_WRITE_FILES | CAN(SYS_NICE)};
	return start_worker(streams, job, &streams->drainer, on_drainer, err);
}

static void on_check(void *context)
{
	struct streams *streams = context;
	/* A worker has only the rings that there were at its start. */
	if (streams->ring_changes != capture_ring_changes(streams->parts->capture))
		send_command(streams, DRAINER_PAUSE);
	start_missing(streams, NULL);
}

void streams_apply_rotation(struct streams *streams)
{
	if (streams->rotation.data)
		*(struct rotation *)streams->rotation.data = streams->parts->config->saver.rotation;
}

static int open_queue(struct streams *streams, struct error *err)
{
	uint64_t share_bytes = streams->parts->config->capture.memory_bytes / 8 ?: QUEUE_MAX_BYTES;
	int ends[2], bytes = (int)LESSER(GREATER(share_bytes, QUEUE_MIN_BYTES), QUEUE_MAX_BYTES);
	size_t cpu_count = (size_t)GREATER(libbpf_num_possible_cpus(), 1);
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return fail_errno(err, "cannot start streaming");
	streams->send_fd = ends[0];
	streams->receive_fd = ends[1];
	if (setsockopt(ends[0], SOL_SOCKET, SO_SNDBUFFORCE, &bytes, sizeof(bytes)) < 0)
		setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &bytes, sizeof(bytes));
	if (shared_array_plain(sizeof(struct stream_figures), &streams->figures) < 0 ||
	    shared_array_plain(cpu_count * STREAM_END * sizeof(struct ring_cursor),
			       &streams->cursors) < 0 ||
	    shared_array_plain(sizeof(struct rotation), &streams->rotation) < 0)
		return fail_memory(err);
	streams_apply_rotation(streams);
	return 0;
}

DEFINE_AUTO(struct streams *, streams_free)

int streams_start(const struct recorder_parts *parts, fired_callback on_fired, void *context,
		  struct streams **ret, struct error *err)
{
	AUTO(streams_free) struct streams *streams = calloc(1, sizeof(*streams));
	if (!streams)
		return fail_memory(err);
	unsigned streamed = capture_sources(parts->capture)->plan->streamed;
	*streams = (struct streams){.parts = parts,
				    .on_fired = on_fired,
				    .context = context,
				    .needs_drainer =
					    streamed || capture_sources(parts->capture)->tracing,
				    .needs_streamer = streamed,
				    .send_fd = -1,
				    .receive_fd = -1};
	int r = streamed ? open_queue(streams, err) : 0;
	if (r == 0)
		r = start_missing(streams, err);
	if (r == 0 && streams->needs_drainer)
		r = loop_every(parts->loop, CHECK_INTERVAL_NS, on_check, streams, err);
	if (r == 0)
		*ret = TAKE(streams);
	return r;
}

void streams_free(struct streams *streams)
{
	if (!streams)
		return;
	loop_cancel(streams->parts->loop, streams);
	worker_leave(&streams->drainer);
	worker_leave(&streams->streamer);
	close_fd(&streams->send_fd);
	close_fd(&streams->receive_fd);
	shared_array_free(&streams->figures);
	shared_array_free(&streams->cursors);
	shared_array_free(&streams->rotation);
	free(streams);
}

void streams_add_ring(struct streams *streams, const struct greeting *greeting)
{
	if (streams->streamer.pid &&
	    (capture_sources(streams->parts->capture)->plan->streamed & 1U << STREAM_APP))
		send(streams->streamer.fd, greeting, sizeof(*greeting),
		     MSG_DONTWAIT | MSG_NOSIGNAL);
}

void streams_flush(struct streams *streams)
{
	if (streams->drainer.pid && streams->needs_streamer)
		send(streams->drainer.fd, &(uint8_t){DRAINER_FLUSH}, 1,
		     MSG_DONTWAIT | MSG_NOSIGNAL);
}

bool streams_finish(struct streams *streams)
{
	streams->is_finishing = true;
	send_command(streams, DRAINER_FINISH);
	if (!streams->needs_drainer)
		close_fd(&streams->send_fd);
	return !streams->needs_drainer && !streams->needs_streamer;
}

const struct stream_figures *streams_figures(const struct streams *streams)
{
	return streams->figures.data;
}
