#include "saver.h"

#include "boot_save.h"
#include "clocks.h"
#include "console.h"
#include "control.h"
#include "fileio.h"
#include "hook.h"
#include "job_queue.h"
#include "long_polls.h"
#include "new_verdicts.h"
#include "review.h"
#include "yielding.h"

#include <sys/mman.h>

#define AGE_CHECK_MIN_NS NS_PER_S
#define AGE_CHECK_MAX_NS (60 * NS_PER_S)
/* What a trial is taken to have cost if it does not say. */
#define FAILED_TRIAL_CPU_NS NS_PER_S

struct saver {
	const struct recorder_parts *parts;
	const struct saver_config *config;
	struct capture_snapshot snapshot; /* filled in only while a worker is forked for it */
	struct store store;
	struct job_queue saves, hooks, rotations;
	int rows_fds[JOBS_RUNNING_MAX]; /* for each running save that is reviewed, its new stalls */
	struct review_plan plan;
	struct new_verdicts verdicts;
	bool needs_rotation; /* the last rotation had to spare files */
	uint64_t saved, failed, hooks_failed, triggers_suppressed;
	struct boot_copy *boot_copy;
	enum boot_progress boot;
	struct bytes final_result;
	char last_path[PATH_MAX];
	struct error last_error;
	false_alarm_callback on_false_alarm;
};

static void say_warnings(const struct bytes *result, const char *key)
{
	struct cursor pairs = cursor_over(result->data, result->size);
	for (const char *message; (message = pairs_next(&pairs, key));)
		say("warning: %s", message);
}

static void spare_hooked(const struct job *job, struct spared *spared)
{
	_Static_assert(JOBS_RUNNING_MAX + JOBS_WAITING_MAX < SPARED_MAX, "every hook's file fits");
	if (job->queue)
		spared->numbers[spared->count++] = pairs_number(&job->request, "number");
}

/*
 * In a worker. Spares the files of the saves and hooks that were under way at its fork, and every
 * file with a later number, since those saves began afterwards.
 */
static void rotate(const struct saver *saver, struct bytes *result)
{
	struct spared spared = {.from = saver->store.highest_number + 1};
	for (size_t i = 0; i < JOBS_RUNNING_MAX; i++) {
		const struct job *save = &saver->saves.running[i];
		if (save->queue && !save->answered)
			spared.from = LESSER(spared.from, save->number);
		if (!saver->hooks.running[i].answered)
			spare_hooked(&saver->hooks.running[i], &spared);
	}
	for (size_t i = 0; i < saver->hooks.waiting_count; i++)
		spare_hooked(&saver->hooks.waiting[i], &spared);
	struct error err;
	if (store_rotate(saver->store.dir, &saver->config->rotation, &spared, &err) < 0)
		pairs_add(result, "warning", err.message);
}

static void rotate_if_needed(struct saver *saver)
{
	if (saver->needs_rotation && !saver->rotations.waiting_count) {
		saver->needs_rotation = false;
		job_queue_add(&saver->rotations, &(struct bytes){0}, -1);
	}
}

/* NULL for a job that never began. */
static int *rows_fd_of(struct saver *saver, const struct job *job)
{
	for (size_t i = 0; i < JOBS_RUNNING_MAX; i++)
		if (job == &saver->saves.running[i])
			return &saver->rows_fds[i];
	return NULL;
}

static int run_save(void *context, const struct job *job, struct bytes *result, struct error *err)
{
	struct saver *saver = context;
	/* The copy of the rings is large. If memory runs out, the kernel should kill us first. */
	AUTO_CLOSE int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
	write_all(score, "500", 3);
	yielding_begin();
	struct saved saved = {.path = ""};
	struct contents *contents = &saver->snapshot.contents;
	const struct summary *summary = &contents->summary;
	const char *dir = saver->store.dir;
	bool is_boot = summary_is_boot(summary), is_trial = pairs_text(&job->request, "trial");
	AUTO_CLOSE int trial_fd = is_trial ? memfd_create("lookback-trial", MFD_CLOEXEC) : -1;
	int r = is_boot ? boot_save(saver->boot_copy, &saver->snapshot, dir, &saved, err)
			: capture_snapshot_gather(&saver->snapshot, err);
	if (r == 0 && !is_boot)
		r = is_trial ? save_unstored(contents, trial_fd, "the history", err)
			     : save_snapshot(contents, dir, &saved, err);
	if (summary->slab_objects_before)
		pairs_add(result, "slab_objects_before", summary->slab_objects_before);
	if (r < 0)
		return r;
	for (size_t i = 0; is_boot && i < summary->notice_count; i++)
		pairs_add(result, "warning", summary->notices[i]);
	bytes_append(result, job->request.data, job->request.size);
	struct review review = {.plan = &saver->plan,
				.contents = contents,
				.dir = dir,
				.trial_fd = trial_fd,
				.saved = &saved,
				.rows_fd = *rows_fd_of(saver, job)};
	if (review.rows_fd >= 0)
		review_run(&review, result);
	if (*saved.path) {
		saved_encode(&saved, result);
		rotate(saver, result);
	}
	pairs_add_number(result, "cpu_ns", clock_ns(CLOCK_PROCESS_CPUTIME_ID) + workers_cpu_ns());
	return 0;
}

static int start_save(void *context, struct job *job, struct error *err)
{
	struct saver *saver = context;
	struct capture *capture = saver->parts->capture;
	struct contents *contents = &saver->snapshot.contents;
	bool is_boot = pairs_text(&job->request, "boot");
	int r = capture_snapshot_begin(capture, !is_boot, &saver->snapshot, err);
	if (r == 0) {
		struct summary *summary = &contents->summary;
		summary->trigger = pairs_text(&job->request, "trigger");
		summary->reason = pairs_text(&job->request, "reason");
		summary->has_stall = stall_decode(&job->request, &summary->stall);
		summary->triggers_suppressed = saver->triggers_suppressed;
		contents->has_inner_tid = pairs_text(&job->request, "inner_tid");
		job->number = ++saver->store.highest_number;
		const char *user = pairs_text(&job->request, "user");
		contents->naming = (struct naming){
			.number = job->number,
			.wall_ns = summary->end_wall_ns,
			.pool = user ? (uint32_t)pairs_number(&job->request, "user") : OWN_POOL};
		saver->needs_rotation |= job_queue_length(&saver->saves) > 1;
		int *rows_fd = rows_fd_of(saver, job);
		if (!is_boot && review_is_needed(&saver->plan))
			*rows_fd = memfd_create("lookback-rows", MFD_CLOEXEC);
		int keep[CAPTURE_FDS_MAX + 1] = {is_boot ? saver->boot_copy->fd : *rows_fd};
		r = job_start_worker(job, keep, 1 + capture_fds(capture, keep + 1), err);
		saver->plan.count = is_boot ? saver->plan.count : 0;
	}
	capture_snapshot_clear(&saver->snapshot);
	return r;
}

static void announce(struct saver *saver, const struct bytes *result)
{
	saver->saved++;
	saver->store.highest_number =
		GREATER(saver->store.highest_number, pairs_number(result, "number"));
	snprintf(saver->last_path, sizeof(saver->last_path), "%s", pairs_text(result, "path"));
	saver->parts->listener.on_saved(saver->parts->listener.context, result);
	if (saver->config->hook.command) {
		struct bytes request = {0};
		bytes_append(&request, result->data, result->size);
		job_queue_add(&saver->hooks, &request, -1);
	}
}

void saver_adopt(struct saver *saver, const struct bytes *result)
{
	announce(saver, result);
	saver->needs_rotation = true;
	rotate_if_needed(saver);
}

static uint32_t user_of(const struct bytes *result)
{
	return pairs_text(result, "user") ? (uint32_t)pairs_number(result, "user") : geteuid();
}

static void finish_review(struct saver *saver, const struct job *job, const struct bytes *result)
{
	struct review_plan *plan = &saver->plan;
	plan->reviewed_until_ns =
		GREATER(plan->reviewed_until_ns, pairs_number(result, "reviewed_until_ns"));
	if (pairs_text(&job->request, "trial")) {
		review_plan_charge(plan, pairs_number(result, "cpu_ns") ?: FAILED_TRIAL_CPU_NS,
				   monotonic_ns());
		if (pairs_text(result, "path"))
			review_plan_note_kept(plan, user_of(result), monotonic_ns());
		/* Most are not stored, and leave no gap in the numbers unless a save has followed.
		 */
		else if (job->number && job->number == saver->store.highest_number)
			saver->store.highest_number--;
	}
	int *rows_fd = rows_fd_of(saver, job);
	if (rows_fd)
		new_verdicts_take(&saver->verdicts, take_fd(rows_fd));
	if (long_polls_learn(saver->parts, result) && saver->on_false_alarm)
		saver->on_false_alarm(saver->parts->triggers, user_of(result));
}

static void finish_save(void *context, struct job *job, const struct bytes *result)
{
	struct saver *saver = context;
	const char *path = pairs_text(result, "path"), *error = pairs_text(result, "error");
	control_reply(take_fd(&job->client_fd), result);
	if (pairs_text(&job->request, "last"))
		bytes_append(&saver->final_result, result->data, result->size);
	say_warnings(result, "warning");
	if (pairs_text(&job->request, "boot"))
		saver->boot = path ? BOOT_SAVED : BOOT_UNSAVED;
	finish_review(saver, job, result);
	if (path) {
		announce(saver, result);
	} else if (!pairs_text(&job->request, "trial")) {
		saver->failed++;
		error_set(&saver->last_error, "%s", error ? error : "out of memory");
		say("warning: %s", saver->last_error.message);
		return;
	} else if (error) {
		say("warning: stalls in a cooldown were not explained: %s", error);
	}
	/* Within a burst, each save's own rotation bounds the folder. This is for its end. */
	bool busy = saver->saves.waiting_count;
	for (size_t i = 0; i < JOBS_RUNNING_MAX; i++)
		busy |= saver->saves.running[i].queue && !saver->saves.running[i].answered;
	if (!busy)
		rotate_if_needed(saver);
}

static int run_hook(void *context, const struct job *job, struct bytes *result, struct error *err)
{
	(void)result;
	const struct hook *hook = &((const struct saver *)context)->config->hook;
	const char *path = pairs_text(&job->request, "path");
	const char *reason = pairs_text(&job->request, "reason");
	/* They go in the environment and not in the command, so the shell cannot run them. */
	if (setenv("LOOKBACK_SNAPSHOT", path, 1) < 0 || setenv("LOOKBACK_REASON", reason, 1) < 0)
		return fail_memory(err);
	return hook_run(hook->command, hook->timeout_ns, -1, path, err);
}

static int start_hook(void *context, struct job *job, struct error *err)
{
	if (!((const struct saver *)context)->config->hook.command)
		return fail(err, -ECANCELED, "it has been removed from the configuration");
	return job_start_worker(job, NULL, 0, err);
}

static void finish_hook_or_rotation(void *context, struct job *job, const struct bytes *result)
{
	struct saver *saver = context;
	if (job->queue == &saver->hooks) {
		saver->hooks_failed += pairs_text(result, "error") != NULL;
		saver->needs_rotation = true;
		rotate_if_needed(saver);
	}
	say_warnings(result, "error");
	say_warnings(result, "warning");
}

static int run_rotation(void *context, const struct job *job, struct bytes *result,
			struct error *err)
{
	(void)job;
	(void)err;
	rotate(context, result);
	return 0;
}

static void on_age_check(void *context)
{
	job_queue_add_if_idle(&((struct saver *)context)->rotations);
}

static int plan_age_checks(struct saver *saver, struct error *err)
{
	uint64_t age_ns = saver->config->rotation.keep_age_ns;
	struct loop *loop = saver->parts->loop;
	loop_cancel(loop, saver);
	uint64_t period_ns = LESSER(GREATER(age_ns / 4, AGE_CHECK_MIN_NS), AGE_CHECK_MAX_NS);
	return age_ns == NO_LIMIT ? 0 : loop_every(loop, period_ns, on_age_check, saver, err);
}

int saver_apply_rotation(struct saver *saver, struct error *err)
{
	/* One that is under way still has the old limits. */
	saver->needs_rotation = true;
	rotate_if_needed(saver);
	return plan_age_checks(saver, err);
}

static const struct job_kind save_kind = {
	/* It outlives us, since a recorder's last snapshot may be the one that matters. */
	.worker = {.name = "lookback-save",
		   .outlives_parent = true,
		   .capabilities = CAN_SAVE | CAN(SYS_NICE)},
	.start = start_save,
	.run = run_save,
	.finish = finish_save,
	.failure = "a snapshot was not written",
};
static const struct job_kind hook_kind = {
	.worker = {HOOK_WORKER},
	.start = start_hook,
	.run = run_hook,
	.finish = finish_hook_or_rotation,
	.failure = "a hook did not run",
};
static const struct job_kind rotation_kind = {
	.worker = {.name = "lookback-rotate", .capabilities = CAN_WRITE_FILES},
	.run = run_rotation,
	.finish = finish_hook_or_rotation,
	.failure = "rotation failed",
};

DEFINE_AUTO(struct saver *, saver_free)

int saver_new(const struct recorder_parts *parts, struct saver **ret, struct error *err)
{
	AUTO(saver_free) struct saver *saver = calloc(1, sizeof(*saver));
	if (!saver)
		return fail_memory(err);
	saver->parts = parts;
	saver->config = &parts->config->saver;
	saver->saves =
		(struct job_queue){.loop = parts->loop, .kind = &save_kind, .context = saver};
	saver->hooks =
		(struct job_queue){.loop = parts->loop, .kind = &hook_kind, .context = saver};
	saver->rotations =
		(struct job_queue){.loop = parts->loop, .kind = &rotation_kind, .context = saver};
	for (size_t i = 0; i < JOBS_RUNNING_MAX; i++)
		saver->rows_fds[i] = -1;
	int r = store_prepare(saver->config->dir, &saver->store, err);
	new_verdicts_init(&saver->verdicts, parts, saver->store.dir);
	if (r == 0)
		r = plan_age_checks(saver, err);
	if (r < 0)
		return r;
	*ret = TAKE(saver);
	return 0;
}

void saver_free(struct saver *saver)
{
	if (!saver)
		return;
	loop_cancel(saver->parts->loop, saver);
	bool unused = !saver->saved && !saver->failed && !job_queue_length(&saver->saves);
	job_queue_clear(&saver->saves);
	job_queue_clear(&saver->hooks);
	job_queue_clear(&saver->rotations);
	new_verdicts_clear(&saver->verdicts);
	for (size_t i = 0; i < JOBS_RUNNING_MAX; i++)
		close_fd(&saver->rows_fds[i]);
	if (saver->store.created && unused)
		rmdir(saver->store.dir);
	bytes_clear(&saver->final_result);
	free(saver->store.dir);
	free(saver);
}

void saver_on_false_alarm(struct saver *saver, false_alarm_callback callback)
{
	saver->on_false_alarm = callback;
}

struct review_plan *saver_review_plan(struct saver *saver)
{
	return &saver->plan;
}

void saver_describe_stalls(const struct saver *saver, struct bytes *pairs)
{
	new_verdicts_describe(&saver->verdicts, pairs);
}

void saver_save(struct saver *saver, const struct save_request *wanted, int client_fd)
{
	if (wanted->boot) {
		saver->boot_copy = wanted->boot;
		saver->boot = BOOT_PENDING;
	} else {
		saver->triggers_suppressed = wanted->triggers_suppressed;
	}
	AUTO_VALUE(bytes_clear) struct bytes request = {0};
	pairs_add(&request, "trigger", wanted->trigger);
	pairs_add(&request, "reason", wanted->reason);
	if (wanted->boot)
		pairs_add(&request, "boot", "1");
	if (wanted->is_last)
		pairs_add(&request, "last", "1");
	if (wanted->by_other_user)
		pairs_add_number(&request, "user", wanted->uid);
	if (wanted->has_stall)
		stall_encode(&wanted->stall, &request);
	if (wanted->is_trial)
		pairs_add(&request, "trial", "1");
	if (wanted->has_inner_tid)
		pairs_add(&request, "inner_tid", "1");
	/* An equal request that waits covers this one, so a storm of signals fills no queue. */
	for (size_t i = 0; client_fd < 0 && i < saver->saves.waiting_count; i++) {
		const struct bytes *waiting = &saver->saves.waiting[i].request;
		if (waiting->size == request.size &&
		    memcmp(waiting->data, request.data, request.size) == 0)
			return;
	}
	job_queue_add(&saver->saves, &request, client_fd);
}

struct saver_figures saver_figures(const struct saver *saver)
{
	return (struct saver_figures){
		.saved = saver->saved,
		.failed = saver->failed,
		.pending = job_queue_length(&saver->saves),
		.boot = saver->boot,
		.triggers_suppressed = saver->triggers_suppressed,
		.hooks_failed = saver->hooks_failed + saver->verdicts.hooks_failed,
		.hooks_pending =
			job_queue_length(&saver->hooks) + job_queue_length(&saver->verdicts.hooks),
		.rotations_pending = job_queue_length(&saver->rotations),
		.final_result = &saver->final_result,
		.dir = saver->store.dir,
		.last_path = saver->saved ? saver->last_path : NULL,
		.last_error = saver->failed ? saver->last_error.message : NULL,
	};
}
