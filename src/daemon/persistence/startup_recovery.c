#include "startup_recovery.h"

#include "buffer_drain.h"
#include "console.h"
#include "fileio.h"
#include "pairs.h"
#include "recovery.h"
#include "saver.h"
#include "this_machine.h"

#include <poll.h>

#define AWAIT_MAX_MS 120000
/* These are the first boot that was not saved, since it began the trouble, and the latest ones. */
#define UNSAVED_BOOTS_KEPT 4

static void send_warning(int fd, const char *text)
{
	AUTO_VALUE(bytes_clear) struct bytes message = {0};
	pairs_add(&message, "warning", text);
	worker_send(fd, message.data, message.size);
}

static void send_saved(void *context, const struct recovered *recovered)
{
	AUTO_VALUE(bytes_clear) struct bytes message = {0};
	saved_encode(&recovered->saved, &message);
	pairs_add(&message, "trigger", RECOVERED_TRIGGER);
	pairs_add(&message, "reason", recovered->summary->reason);
	if (!recovered->was_there)
		worker_send(*(int *)context, message.data, message.size);
}

static int save_boot(const struct startup_recovery *recovery, const char *path, int fd,
		     struct error *err)
{
	AUTO_CLOSE int boot_fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct error undrained;
	int drained = buffer_drain(recovery->buffer, boot_fd, &undrained);
	struct recovery saving = {.dir = saver_figures(recovery->parts->saver).dir,
				  .machine = &this_machine,
				  .reason = "an earlier boot ended while it was recorded",
				  .sets_early_apart = true,
				  .is_of_one_boot = true,
				  .on_saved = send_saved,
				  .context = &fd};
	int r = recover_source(&saving, path, err);
	if (r < 0)
		return r;
	if (drained < 0)
		return fail(err, drained, "%s", undrained.message);
	if (saving.of_newer_format > saving.pages)
		return fail(err, -EPROTONOSUPPORT, "it is of a newer lookback");
	if (saving.unreadable_bytes)
		return fail(err, -EIO, "%s of it could not be read",
			    size_text(saving.unreadable_bytes).text);
	if (!saving.snapshots && saving.pages) {
		error_set(err, "%s is removed: it has no event that can be read", path);
		send_warning(fd, err->message);
	}
	AUTO_CLOSE int dir_fd = open(saving.dir, O_PATH | O_CLOEXEC);
	if (saving.snapshots && is_in_memory(dir_fd) && recovery->persist->medium != MEDIUM_MEMORY)
		return fail(err, -EROFS, "its snapshot is only in memory, as %s is", saving.dir);
	return 0;
}

static int run_boots(void *context, int fd)
{
	const struct startup_recovery *recovery = context;
	AUTO_VALUE(boot_folders_clear) boot_folders boots = {0};
	if (!boot_folders_list(recovery->persist->path, &boots))
		return -ENOMEM;
	size_t unsaved = 0, later = boots.count - 1;
	struct error err;
	vec_each(boot, &boots) {
		if (strcmp(boot->path, recovery->persist->boot_path) == 0)
			continue;
		later--;
		/* Another machine may share the folder. */
		AUTO_CLOSE int lock_fd = boot_folder_lock(boot->path);
		if (lock_fd == -EWOULDBLOCK)
			continue;
		if (save_boot(recovery, boot->path, fd, &err) == 0) {
			boot_folder_remove(boot->path);
			continue;
		}
		bool is_dropped = unsaved && later >= UNSAVED_BOOTS_KEPT - 1;
		error_set(&err,
			  is_dropped ? "%s is removed, to make room for later boots, unsaved: %s"
				     : "%s is kept for later: %s",
			  boot->path, err.message);
		send_warning(fd, err.message);
		if (is_dropped)
			boot_folder_remove(boot->path);
		unsaved++;
	}
	return unsaved ? -EAGAIN : 0;
}

static int run_leftovers(void *context, int fd)
{
	const struct startup_recovery *recovery = context;
	struct recovery saving = {.dir = saver_figures(recovery->parts->saver).dir,
				  .machine = &this_machine,
				  .reason = "left by the recorder before this one",
				  .live_ring_id = recovery->live_ring_id,
				  .needs_recording = true,
				  .on_saved = send_saved,
				  .context = &fd};
	AUTO_VALUE(recovery_input_close) struct recovery_input input;
	struct error err;
	int r = recovery_input_open(saving.dir, &input, &err);
	if (r == 0)
		recovery_input_add_pins(&input, &this_machine, recovery->parts->runtime.path);
	if (r == 0 && recovery->persist->path)
		r = recovery_input_add_folder(&input, recovery->persist->boot_path, &err);
	/* Last, so that the programs' own rings are read in place of the mirror's copies. */
	if (r == 0)
		r = recovery_input_add_folder(&input, recovery->parts->runtime.path, &err);
	if (r == 0)
		r = recover_input(&saving, &input, &err);
	if (r < 0) {
		error_set(&err, "the history of the recorder before this one is kept for later: %s",
			  err.message);
		send_warning(fd, err.message);
	}
	return r;
}

static void on_message(void *context)
{
	struct startup_recovery *recovery = context;
	uint8_t buffer[WORKER_MESSAGE_MAX_BYTES];
	ssize_t size = worker_receive(&recovery->worker, buffer, sizeof(buffer));
	struct bytes message = {.data = buffer, .size = (size_t)GREATER(size, 0)};
	if (pairs_text(&message, "warning"))
		say("warning: %s", pairs_text(&message, "warning"));
	if (pairs_text(&message, "path"))
		saver_adopt(recovery->parts->saver, &message);
	if (size)
		return;
	recovery->on_done(recovery->context, worker_finish(&recovery->worker, NULL) == 0);
}

static int start(struct startup_recovery *recovery, int (*run)(void *context, int fd),
		 struct error *err)
{
	int keep = recovery->buffer->is_open ? recovery->buffer->fd : -1;
	struct worker_job job = {.name = "lookback-rescue",
				 .run = run,
				 .context = recovery,
				 .keep_fds = &keep,
				 .keep_count = 1,
				 .capabilities = CAN_SAVE};
	int r = worker_start(&job, &recovery->worker, err);
	return r < 0 ? r
		     : worker_watch(&recovery->worker, recovery->parts->loop, on_message, recovery,
				    err);
}

int startup_recovery_boots(struct startup_recovery *recovery, struct error *err)
{
	return start(recovery, run_boots, err);
}

int startup_recovery_leftovers(struct startup_recovery *recovery, struct error *err)
{
	return start(recovery, run_leftovers, err);
}

bool startup_recovery_await(const struct startup_recovery *recovery)
{
	return poll(&(struct pollfd){recovery->worker.fd, POLLRDHUP}, 1, AWAIT_MAX_MS) > 0;
}
