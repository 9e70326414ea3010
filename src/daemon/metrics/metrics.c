#include "metrics.h"

#include "console.h"
#include "fileio.h"
#include "metrics_text.h"
#include "packets.h"
#include "pairs.h"
#include "programs.h"
#include "saver.h"
#include "worker.h"

#include <libgen.h>
#include <limits.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#define FINISH_WAIT_MS 2000
#define DRAFT_SUFFIX ".draft"

struct metrics {
	const struct recorder_parts *parts;
	status_callback describe;
	void *context;
	char *path;
	struct worker worker;
	bool is_busy;
	struct error last_error;
};

/* Only a file of our metrics is, so that a mistyped path cannot destroy one of the user's. */
static bool is_replaceable(const char *path)
{
	struct stat status;
	char start[sizeof(METRICS_FIRST_WORDS)];
	return lstat(path, &status) < 0 ||
	       (S_ISREG(status.st_mode) &&
		(!status.st_size || (read_text(AT_FDCWD, path, start, sizeof(start)) > 0 &&
				     strcmp(start, METRICS_FIRST_WORDS) == 0)));
}

static int make_writable(const char *folder)
{
	int r = make_folders(folder, 0755);
	return r == 0 && faccessat(AT_FDCWD, folder, W_OK | X_OK, AT_EACCESS) < 0 ? negative_errno()
										  : r;
}

static int try_place(const char *path, int (*try_folder)(const char *folder), struct error *err)
{
	if (!path)
		return 0;
	AUTO_FREE char *copy = strdup(path);
	if (!copy)
		return fail_memory(err);
	const char *slash = strrchr(path, '/');
	if (strlen(slash ? slash + 1 : path) + strlen(DRAFT_SUFFIX) > NAME_MAX ||
	    strlen(path) + strlen(DRAFT_SUFFIX) >= PATH_MAX)
		return fail_code(err, -ENAMETOOLONG, "cannot write the metrics to %.64s...", path);
	const char *folder = dirname(copy);
	int r = try_folder(folder);
	if (r < 0)
		return fail_code(err, r, "cannot write the metrics in %s", folder);
	if (!is_replaceable(path))
		return fail(
			err, -EEXIST,
			"%s is there already, and is no file of lookback's metrics; name another, such as lookback.prom",
			path);
	return 0;
}

int metrics_check(const struct metrics_config *config, struct error *err)
{
	return try_place(config->path, check_folder, err);
}

const char *metrics_warning(const struct metrics_config *config)
{
	if (!config->path || strcmp(strrchr(config->path, '.') ?: "", ".prom") == 0)
		return NULL;
	return "node_exporter will pass over the metrics, since their file's name does not end in .prom";
}

int metrics_prepare(const struct metrics_config *config, struct error *err)
{
	return try_place(config->path, make_writable, err);
}

/* It is not synced, since it is soon outdated. The draft has one name, so that none pile up. */
static int publish(const char *path, const struct bytes *text)
{
	AUTO_FREE char *draft = NULL;
	if (text->failed || asprintf(&draft, "%s" DRAFT_SUFFIX, path) < 0)
		return -ENOMEM;
	unlink(draft);
	AUTO_CLOSE int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0)
		return negative_errno();
	int r = write_all(fd, text->data, text->size);
	if (r == 0 && (fchmod(fd, 0644) < 0 || rename(draft, path) < 0))
		r = negative_errno();
	if (r < 0)
		unlink(draft);
	return r;
}

/* It lives on between passes, since it must remember the counts of programs that have gone. */
static int write_for_each_status(void *context, int fd)
{
	const struct metrics *metrics = context;
	static uint8_t message[WORKER_MESSAGE_MAX_BYTES];
	AUTO_VALUE(program_totals_clear) struct program_totals totals = {0};
	for (ssize_t size; (size = packet_receive(fd, message, sizeof(message), 0)) > 0;) {
		AUTO_VALUE(bytes_clear) struct bytes text = {0};
		const struct bytes status = {.data = message, .size = (size_t)size};
		program_totals_update(&totals, programs_view(metrics->parts->programs).folder_fd,
				      pairs_text(&status, "boot_id") ?: "");
		metrics_text(&status, capture_sources(metrics->parts->capture)->latency, &totals,
			     &text);
		struct error err = {""};
		int r = publish(metrics->path, &text);
		if (r < 0)
			error_set_errno(&err, -r, "cannot write the metrics to %s", metrics->path);
		worker_send(fd, err.message, strlen(err.message) + 1);
	}
	return 0;
}

/* It warns only when the writes begin to fail, and when they work again. */
static void note_result(struct metrics *metrics, const struct error *result)
{
	if (!*result->message != !*metrics->last_error.message)
		say("warning: %s",
		    *result->message ? result->message : "the metrics are being written again");
	metrics->last_error = *result;
}

static void on_result(void *context)
{
	struct metrics *metrics = context;
	struct error result = {"the worker that writes the metrics has died"};
	ssize_t size = worker_receive(&metrics->worker, result.message, sizeof(result.message));
	if (size < 0)
		return;
	metrics->is_busy = false;
	if (!size)
		worker_abandon(&metrics->worker);
	note_result(metrics, &result);
}

static int start_worker(struct metrics *metrics, struct error *err)
{
	int keep = programs_view(metrics->parts->programs).folder_fd;
	struct worker_job job = {.name = "lookback-metric",
				 .run = write_for_each_status,
				 .context = metrics,
				 .keep_fds = &keep,
				 .keep_count = 1,
				 .capabilities = CAN_WRITE_FILES};
	int r = worker_start(&job, &metrics->worker, err);
	return r < 0 ? r
		     : worker_watch(&metrics->worker, metrics->parts->loop, on_result, metrics,
				    err);
}

static void send_status(struct metrics *metrics, bool is_up)
{
	AUTO_VALUE(bytes_clear) struct bytes status = {0};
	struct error err;
	int r = metrics->worker.pid ? 0 : start_worker(metrics, &err);
	if (r == 0)
		r = metrics->describe(metrics->context, &status, &err);
	pairs_add_number(&status, "up", is_up);
	saver_describe_stalls(metrics->parts->saver, &status);
	if (r < 0)
		note_result(metrics, &err);
	else if (!status.failed)
		metrics->is_busy |= send(metrics->worker.fd, status.data, status.size,
					 MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}

static void on_interval(void *context)
{
	struct metrics *metrics = context;
	if (!metrics->is_busy)
		send_status(metrics, true);
}

int metrics_apply(const struct recorder_parts *parts, status_callback describe, void *context,
		  struct metrics **metrics, struct error *err)
{
	const char *path = parts->config->metrics.path;
	if (*metrics && (!path || strcmp(path, (*metrics)->path) != 0)) {
		worker_abandon(&(*metrics)->worker);
		/* If the old file stayed, every series would be there twice, or stale for good. */
		unlink((*metrics)->path);
		metrics_free(TAKE(*metrics));
	}
	if (!path)
		return 0;
	if (!*metrics) {
		AUTO_FREE char *copy = strdup(path);
		if (!copy || !(*metrics = calloc(1, sizeof(**metrics))))
			return fail_memory(err);
		**metrics = (struct metrics){.parts = parts,
					     .describe = describe,
					     .context = context,
					     .path = TAKE(copy)};
	}
	send_status(*metrics, true);
	loop_cancel(parts->loop, *metrics);
	return loop_every(parts->loop, parts->config->metrics.interval_ns, on_interval, *metrics,
			  err);
}

void metrics_finish(struct metrics *metrics)
{
	if (!metrics)
		return;
	send_status(metrics, false);
	if (metrics->worker.pid && shutdown(metrics->worker.fd, SHUT_WR) == 0)
		poll(&(struct pollfd){metrics->worker.fd, POLLRDHUP}, 1, FINISH_WAIT_MS);
	metrics_free(metrics);
}

void metrics_free(struct metrics *metrics)
{
	if (!metrics)
		return;
	loop_cancel(metrics->parts->loop, metrics);
	worker_abandon(&metrics->worker);
	free(metrics->path);
	free(metrics);
}
