#include "live_profiles.h"

#include "control.h"
#include "programs.h"
#include "save.h"

#include <sys/mman.h>

/* Filled in only while a worker is forked for it. */
static struct capture_snapshot snapshot;

static int run_job(void *context, const struct job *job, struct bytes *result, struct error *err)
{
	(void)result;
	const struct recorder_parts *parts = context;
	if (strcmp(pairs_text(&job->request, "command"), "reset") == 0) {
		app_folder_reset_spans(programs_view(parts->programs).folder_fd);
		return 0;
	}
	AUTO_CLOSE int file = memfd_create("lookback-profiles", MFD_CLOEXEC);
	int r = file < 0 ? fail_errno(err, "cannot gather the profiles")
			 : capture_snapshot_gather(&snapshot, err);
	if (r == 0)
		r = save_unstored(&snapshot.contents, file, "the profiles", err);
	if (r == 0)
		control_reply_with_file(job->client_fd, file);
	return r;
}

static int start_job(void *context, struct job *job, struct error *err)
{
	const struct recorder_parts *parts = context;
	int r = capture_snapshot_begin(parts->capture, false, &snapshot, err);
	int keep[CAPTURE_FDS_MAX + 1] = {job->client_fd};
	if (r == 0)
		r = job_start_worker(job, keep, 1 + capture_fds(parts->capture, keep + 1), err);
	capture_snapshot_clear(&snapshot);
	return r;
}

/* A client that has been sent the file does not read this second reply. */
static void finish_job(void *context, struct job *job, const struct bytes *result)
{
	(void)context;
	control_reply(take_fd(&job->client_fd), result);
}

const struct job_kind live_profiles_kind = {
	.worker = {.name = "lookback-top", .capabilities = CAN_SAVE | CAN(FOWNER)},
	.start = start_job,
	.run = run_job,
	.finish = finish_job,
	.failure = "the profiles were not read",
};
