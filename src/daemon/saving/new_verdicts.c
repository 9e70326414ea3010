#include "new_verdicts.h"

#include "console.h"
#include "fileio.h"
#include "formatted.h"
#include "hook.h"
#include "journal_file.h"
#include "stall_rows.h"

#include <sys/mman.h>

/* Past this many, a new service is counted as OTHER_SERVICE. They must fit one message. */
#define TOTALS_MAX 100
#define OTHER_SERVICE "(other)"
#define SERVICE_LABEL_MAX_BYTES 64

/* One that has only just begun is soon told of again, with its end. */
static bool is_worth_telling(const struct stall_row *row)
{
	return row_stage(row) != ROW_HAS_BEGUN;
}

static int read_rows(int fd, struct bytes *rows)
{
	off_t size = lseek(fd, 0, SEEK_END);
	if (size <= 0 || (uint64_t)size > JOURNAL_ROWS_MAX_BYTES)
		return 0;
	return bytes_resize(rows, (size_t)size) && read_at(fd, rows->data, rows->size, 0) == size
		       ? 0
		       : -ENOMEM;
}

static int run_hook(void *context, const struct job *job, struct bytes *result, struct error *err)
{
	(void)result;
	const struct new_verdicts *verdicts = context;
	AUTO_VALUE(bytes_clear) struct bytes rows = {0};
	AUTO_CLOSE int fd = memfd_create("lookback-stalls", MFD_CLOEXEC);
	struct output out = {.fd = fd};
	if (read_rows(job->client_fd, &rows) < 0)
		return fail_memory(err);
	each_stall_row(row, &rows) {
		struct formatted path = formatted("%s/%s", verdicts->dir, row.path);
		row.path = *row.path ? path.text : "";
		if (is_worth_telling(&row))
			stall_row_json(&out, &row);
	}
	if (output_flush(&out) < 0 || lseek(fd, 0, SEEK_SET) < 0)
		return fail_errno(err, "cannot hand the new stalls to their hook");
	const struct hook *hook = &verdicts->parts->config->saver.hook;
	return hook_run(hook->stall_command, hook->timeout_ns, fd, "new stalls", err);
}

static int start_hook(void *context, struct job *job, struct error *err)
{
	const struct new_verdicts *verdicts = context;
	if (!verdicts->parts->config->saver.hook.stall_command)
		return fail(err, -ECANCELED, "it has been removed from the configuration");
	return job_start_worker(job, &job->client_fd, 1, err);
}

static void finish_hook(void *context, struct job *job, const struct bytes *result)
{
	(void)job;
	struct new_verdicts *verdicts = context;
	const char *error = pairs_text(result, "error");
	verdicts->hooks_failed += error != NULL;
	if (error)
		say("warning: %s", error);
}

static const struct job_kind hook_kind = {
	.worker = {HOOK_WORKER},
	.start = start_hook,
	.run = run_hook,
	.finish = finish_hook,
	.failure = "a hook did not run",
};

void new_verdicts_init(struct new_verdicts *verdicts, const struct recorder_parts *parts,
		       const char *dir)
{
	verdicts->parts = parts;
	verdicts->dir = dir;
	verdicts->hooks =
		(struct job_queue){.loop = parts->loop, .kind = &hook_kind, .context = verdicts};
}

void new_verdicts_clear(struct new_verdicts *verdicts)
{
	job_queue_clear(&verdicts->hooks);
	name_table_clear(&verdicts->labels);
	vec_clear(&verdicts->totals);
	idmap_clear(&verdicts->total_by_labels);
}

/* NULL if there is none. With `adds`, only if memory ran out. */
static struct stall_total *total_of(struct new_verdicts *verdicts, const char *service,
				    const char *container, const char *cause, bool adds)
{
	uint64_t key = hash_text(hash_text(hash_text(0, service), container), cause);
	uint32_t index = idmap_get(&verdicts->total_by_labels, key);
	if (index == NO_INDEX && adds)
		index = idmap_intern(
			&verdicts->total_by_labels, key, &verdicts->totals,
			(struct stall_total){.service = name_table_add(&verdicts->labels, service),
					     .container =
						     name_table_add(&verdicts->labels, container),
					     .cause = name_table_add(&verdicts->labels, cause)});
	return vec_at(&verdicts->totals, index);
}

static void count(struct new_verdicts *verdicts, const struct stall_row *row)
{
	/* Names that differ only in bytes which are no text would otherwise be one series twice. */
	char cut[SERVICE_LABEL_MAX_BYTES + 1], room[3 * sizeof(cut)], container[sizeof(cut)];
	snprintf(cut, sizeof(cut), "%s", row->service);
	/* Not its id or its pod, which are new after each restart. */
	snprintf(container, sizeof(container), "%s%s%s", row->namespace, *row->namespace ? "/" : "",
		 row->container_name);
	if (!text_is_plain(container))
		*container = '\0';
	struct stall_total *total =
		total_of(verdicts, text_as_utf8(cut, room, sizeof(room)), container, row->cause,
			 verdicts->totals.count < TOTALS_MAX)
			?: total_of(verdicts, OTHER_SERVICE, "", row->cause, true);
	if (total) {
		total->count++;
		total->ns += row->duration_ns;
	}
}

void new_verdicts_take(struct new_verdicts *verdicts, int rows_fd)
{
	AUTO_CLOSE int fd = rows_fd;
	AUTO_VALUE(bytes_clear) struct bytes rows = {0};
	const struct recorder_listener *listener = &verdicts->parts->listener;
	bool has_told = false;
	if (fd < 0 || read_rows(fd, &rows) < 0)
		return;
	each_stall_row(row, &rows) {
		if (!row.open)
			count(verdicts, &row);
		if (is_worth_telling(&row))
			listener->on_verdict(listener->context, &row);
		has_told |= is_worth_telling(&row);
	}
	if (has_told && verdicts->parts->config->saver.hook.stall_command)
		job_queue_add(&verdicts->hooks, &(struct bytes){0}, take_fd(&fd));
}

void new_verdicts_describe(const struct new_verdicts *verdicts, struct bytes *pairs)
{
	vec_each(total, &verdicts->totals) {
		pairs_add(pairs, "stalls.service",
			  name_table_at(&verdicts->labels, total->service) ?: "");
		pairs_add(pairs, "stalls.container",
			  name_table_at(&verdicts->labels, total->container) ?: "");
		pairs_add(pairs, "stalls.cause",
			  name_table_at(&verdicts->labels, total->cause) ?: "");
		pairs_add_number(pairs, "stalls.count", total->count);
		pairs_add_number(pairs, "stalls.ns", total->ns);
	}
}
