/* Names code without a file from what its process has written for perf. Later rows unwind it. */
#include "clocks.h"
#include "fileio.h"
#include "jit_names.h"
#include "live_process.h"
#include "proc_task.h"
#include "unwinder.h"

#include <fnmatch.h>
#include <sys/stat.h>

/* The start of a process and the time of a file are both rounded. */
#define CLOCKS_SLACK_NS (50 * NS_PER_MS)

/* Its /tmp is any user's, so the map must be its own, and not an earlier process's. */
static bool is_written_by(const struct live_process *process, const struct stat *status)
{
	uint64_t age_ns = clock_ns(CLOCK_BOOTTIME) - proc_task_start_ns(process->pid);
	return (!status->st_uid || status->st_uid == proc_task_file_user(process->reading_tid)) &&
	       status->st_nlink == 1 &&
	       timespec_ns(status->st_mtim) + age_ns + CLOCKS_SLACK_NS >= clock_ns(CLOCK_REALTIME);
}

/* Takes a descriptor that was opened with O_PATH. */
static FILE *open_regular(int handle, struct stat *status)
{
	AUTO_CLOSE int fd = fstat(handle, status) == 0 && S_ISREG(status->st_mode)
				    ? reopen(handle, O_RDONLY | O_NONBLOCK)
				    : -1;
	FILE *file = fd >= 0 ? fdopen(fd, "r") : NULL;
	if (file)
		take_fd(&fd);
	return file;
}

static void read_map(const struct live_process *process)
{
	AUTO_CLOSE int root =
		open(formatted("/proc/%u/root", process->reading_tid).text, O_PATH | O_CLOEXEC);
	struct formatted path = formatted("/tmp/perf-%u.map", process->inner_pid);
	AUTO_CLOSE int handle = open_in_root(root, path.text, O_NOFOLLOW);
	struct stat status;
	AUTO(fclose) FILE *file = open_regular(handle, &status);
	if (file && is_written_by(process, &status))
		jit_names_read_map(process->jit_names, file);
}

/* A JIT maps its dump as code, so that perf can find it. */
static void read_dump(const struct live_process *process)
{
	vec_each(mapping, &process->mappings) {
		if (!mapping->file.path || fnmatch("*/jit-*.dump*", mapping->file.path, 0) != 0)
			continue;
		struct formatted path =
			live_process_path(process, mapping->start, mapping->start + mapping->bytes);
		AUTO_CLOSE int handle = open(path.text, O_PATH | O_CLOEXEC);
		struct stat status;
		AUTO(fclose) FILE *file = open_regular(handle, &status);
		if (file)
			jit_names_read_dump(process->jit_names, file);
		return;
	}
}

static enum unwind_result step(void *data, struct unwind_frame *frame)
{
	(void)data;
	struct live_process *process = frame->copy->process;
	if (!process || (!process->jit_names && !(process->jit_names = jit_names_new())))
		return UNWIND_DECLINED;
	if (process->jit_read_ns < frame->copy->time_ns) {
		process->jit_read_ns = monotonic_ns();
		read_map(process);
		read_dump(process);
	}
	const char *name = jit_names_find(process->jit_names, frame_instruction(frame));
	if (name)
		unwind_add_location(frame, &(struct location){.function = name, .language = "jit"},
				    true);
	return UNWIND_DECLINED;
}

const struct unwinder jit_unwinder = {.kinds = CODE_WITHOUT_FILE, .infers = true, .step = step};
