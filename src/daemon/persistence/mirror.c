#include "mirror.h"

#include "console.h"
#include "mirror_kernel.h"
#include "mirror_programs.h"
#include "programs.h"

static int run_pass(void *context, const struct job *job, struct bytes *result, struct error *err)
{
	(void)result;
	const struct mirror *mirror = context;
	int late = capture_await(mirror->parts->capture, job->number, err);
	int r = mirror_kernel(&mirror->view, mirror->dir->boot_fd);
	int programs =
		mirror->rings_fd < 0 ? 0 : mirror_programs(mirror->rings_fd, mirror->dir->boot_fd);
	if (r < 0 || programs < 0)
		return fail_code(err, r < 0 ? r : programs, "cannot mirror to %s",
				 mirror->dir->path);
	return late < 0 ? fail(err, late, "in the mirror, %s", err->message) : 0;
}

static int start_pass(void *context, struct job *job, struct error *err)
{
	struct mirror *mirror = context;
	struct capture *capture = mirror->parts->capture;
	mirror->symbols = capture_facts(capture)->held[FACT_SYMBOLS].data;
	int r = capture_view(capture, &mirror->view, err);
	if (r == 0) {
		job->number = mirror->view.summary.end_ns;
		capture_ask(capture, job->number);
		int keep[] = {mirror->dir->boot_fd, mirror->rings_fd};
		r = job_start_worker(job, keep, ARRAY_SIZE(keep), err);
	}
	capture_view_clear(&mirror->view);
	return r;
}

/* It warns only when the passes begin to fail, and when they work again. */
static void finish_pass(void *context, struct job *job, const struct bytes *result)
{
	struct mirror *mirror = context;
	const char *error = pairs_text(result, "error");
	if (!error != !*mirror->last_error.message)
		say("warning: %s", error ?: "the mirror is being written again");
	error_set(&mirror->last_error, "%s", error ?: "");
	mirror->failures += error != NULL;
	if (!error)
		mirror->whole_ns = job->number;
}

static const struct job_kind pass_kind = {
	.worker = {.name = "lookback-mirror",
		   .capabilities = CAN_WRITE_FILES | CAN(CHOWN) | CAN(FOWNER)},
	.start = start_pass,
	.run = run_pass,
	.finish = finish_pass,
	.failure = "the mirror was not written",
};

static void on_interval(void *context)
{
	job_queue_add_if_idle(&((struct mirror *)context)->jobs);
}

void mirror_check(struct mirror *mirror)
{
	if (mirror->parts &&
	    mirror->symbols != capture_facts(mirror->parts->capture)->held[FACT_SYMBOLS].data)
		on_interval(mirror);
}

int mirror_start(struct mirror *mirror, const struct recorder_parts *parts,
		 const struct persist_dir *dir, struct error *err)
{
	int rings_fd = programs_view(parts->programs).folder_fd;
	mirror->parts = parts;
	mirror->dir = dir;
	mirror->rings_fd = persist_dir_has_rings(dir, rings_fd) ? -1 : rings_fd;
	mirror->jobs =
		(struct job_queue){.loop = parts->loop, .kind = &pass_kind, .context = mirror};
	on_interval(mirror);
	return loop_every(parts->loop, parts->config->mirror_interval_ns, on_interval, mirror, err);
}

void mirror_stop(struct mirror *mirror)
{
	if (!mirror->parts)
		return;
	loop_cancel(mirror->parts->loop, mirror);
	/* A pass that went on would write in the folder while that is being removed. */
	job_queue_abandon(&mirror->jobs);
}
