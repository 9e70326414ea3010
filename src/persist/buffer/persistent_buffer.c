#include "persistent_buffer.h"

#include "buffer_splice.h"
#include "event_format.h"
#include "fileio.h"
#include "probe_events.h"
#include "trace_group.h"

#include <sys/file.h>

int persistent_buffer_open(struct persistent_buffer *buffer, struct error *err)
{
	AUTO_CLOSE int root_fd = tracefs_open(NULL);
	AUTO_CLOSE int fd =
		openat(root_fd, "instances/" PERSISTENT_INSTANCE, O_PATH | O_DIRECTORY | O_CLOEXEC);
	/* An ordinary instance of that name is somebody else's. */
	if (faccessat(fd, "last_boot_info", F_OK, 0) < 0)
		return fail(
			err, -ENOENT,
			"the kernel has no persistent buffer for ftrace; see `lookback boot --persist`");
	AUTO_CLOSE int lock_fd = openat(fd, "tracing_on", O_RDONLY | O_CLOEXEC);
	if (flock(lock_fd, LOCK_EX | LOCK_NB) < 0)
		return fail(err, -EBUSY, "another recorder uses ftrace's persistent buffer");
	*buffer = (struct persistent_buffer){.is_open = true,
					     .root_fd = take_fd(&root_fd),
					     .fd = take_fd(&fd),
					     .lock_fd = take_fd(&lock_fd)};
	return 0;
}

void persistent_buffer_close(struct persistent_buffer *buffer)
{
	if (!buffer->is_open)
		return;
	close_fd(&buffer->lock_fd);
	close_fd(&buffer->fd);
	close_fd(&buffer->root_fd);
	buffer->is_open = false;
}

bool persistent_buffer_is_on(const struct persistent_buffer *buffer)
{
	char on[8];
	return read_text(buffer->fd, "tracing_on", on, sizeof(on)) > 0 && *on == '1';
}

void persistent_buffer_empty(const struct persistent_buffer *buffer)
{
	tracefs_write(buffer->fd, "tracing_on", "0");
	tracefs_write(buffer->fd, "current_tracer", "nop");
	tracefs_empty(buffer->fd, "set_event");
	tracefs_empty(buffer->fd, "set_ftrace_filter");
	tracefs_empty(buffer->fd, "trace");
	/* While it was on, the probes of an earlier recorder could not be removed. */
	probes_sweep(buffer->root_fd);
}

static int enable(struct trace_group *group, const struct traced *traced,
		  struct event_formats *formats, struct error *err)
{
	/* An earlier recorder may have left a filter. */
	if (!traced->is_call && !traced->filter)
		group_set_filter(group, traced, NULL, NULL);
	int r = group_enable(group, formats->root_fd, traced, err);
	return r < 0 ? r : event_formats_add(formats, traced, NULL, err);
}

int persistent_buffer_start(const struct persistent_buffer *buffer, const struct event_plan *plan,
			    struct bytes *definitions, struct error *err)
{
	persistent_buffer_empty(buffer);
	int r = tracefs_write(buffer->fd, "trace_clock", "mono");
	if (r < 0)
		return fail_code(err, r, "cannot set the persistent buffer's clock");
	tracefs_write(buffer->fd, "trace_options", "overwrite");
	/* Its pages outlive the boot, and nothing would scrub programs' data from user stacks. */
	tracefs_write(buffer->fd, "trace_options", "nouserstacktrace");
	struct trace_group group = {.instance.fd = buffer->fd};
	AUTO_VALUE(event_formats_clear) struct event_formats formats = {.root_fd = buffer->root_fd};
	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(buffer_own_events); i++)
		r = enable(&group, &(struct traced){.name = buffer_own_events[i]}, &formats, err);
	/* What fails here has failed in our own instance too, and been reported. */
	for (size_t i = 0; r == 0 && plan && i < plan->traced.count; i++) {
		const struct traced *traced = &plan->traced.items[i];
		if (traced->is_recorded && !buffer_event_is_own(traced->name))
			enable(&group, traced, &formats, err);
	}
	bytes_append(definitions, formats.records.data, formats.records.size);
	return r < 0 ? r : group_switch(&group, true, err);
}
