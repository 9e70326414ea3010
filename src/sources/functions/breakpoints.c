#include "breakpoints.h"

#include "fileio.h"
#include "formatted.h"
#include "kernel_access.h"
#include "probe_events.h"

#include <bpf/bpf.h>
#include <inttypes.h>
#include <sched.h>
#include <sys/stat.h>

static uint64_t cookie_of(const struct breakpoints *set, const struct breakpoint_event *event)
{
	return (uint64_t)(event - set->events.items) << BREAKPOINT_PLACE_BITS |
	       (event->is_return ? BREAKPOINT_IS_RETURN : 0);
}

static struct breakpoint_event *add_event(struct breakpoints *set, const struct breakpoint *wanted,
					  const struct stat *file)
{
	struct breakpoint_event event = {.program_fd = wanted->program_fd,
					 .file_fd = fcntl(wanted->file_fd, F_DUPFD_CLOEXEC, 3),
					 .device = file->st_dev,
					 .inode = file->st_ino,
					 .is_return = wanted->is_return,
					 .link_fd = -1};
	if (event.file_fd >= 0 && vec_push(&set->events, event))
		return &set->events.items[set->events.count - 1];
	close_fd(&event.file_fd);
	return NULL;
}

int breakpoints_add(struct breakpoints *set, const struct breakpoint *wanted, uint64_t *ret_key)
{
	struct stat file;
	if (fstat(wanted->file_fd, &file) < 0)
		return negative_errno();
	struct breakpoint_event *with_room = NULL;
	vec_each(event, &set->events) {
		if (event->program_fd != wanted->program_fd || event->device != file.st_dev ||
		    event->inode != file.st_ino || event->is_return != wanted->is_return)
			continue;
		*ret_key = breakpoint_key(cookie_of(set, event), wanted->offset);
		const struct breakpoint *same_key =
			vec_at(&event->places, idmap_get(&event->place_by_key, *ret_key));
		if (same_key && same_key->offset == wanted->offset)
			return 0;
		if (!same_key && !with_room && !event->tracepoint_id)
			with_room = event;
	}
	if (!with_room && !(with_room = add_event(set, wanted, &file)))
		return negative_errno();
	*ret_key = breakpoint_key(cookie_of(set, with_room), wanted->offset);
	return idmap_put(&with_room->place_by_key, *ret_key, (uint32_t)with_room->places.count) &&
			       vec_push(&with_room->places, *wanted)
		       ? 1
		       : -ENOMEM;
}

/* Opening the event sets its breakpoints. It stays disabled, so context switches cost nothing. */
static struct perf_event_attr attributes_of(const struct breakpoint_event *event)
{
	return (struct perf_event_attr){
		.type = PERF_TYPE_TRACEPOINT, .config = event->tracepoint_id, .disabled = 1};
}

int breakpoints_open(struct breakpoints *set, size_t event, uint32_t tid)
{
	struct perf_event_attr attr = attributes_of(&set->events.items[event]);
	attr.inherit = 1;
	/* From Linux 6.12 on, this sample type also keeps the kernel from swapping events. */
	attr.sample_type = set->are_swapped ? 0 : PERF_SAMPLE_READ | PERF_SAMPLE_TID;
	int fd = perf_open(&attr, (pid_t)tid, -1);
	if (fd != -EINVAL || set->are_swapped)
		return fd;
	set->are_swapped = true;
	return breakpoints_open(set, event, tid);
}

static struct set_probe name_of(const struct breakpoints *set, size_t index)
{
	struct set_probe name = {.is_user = true};
	snprintf(name.group.text, sizeof(name.group.text), "%s", set->group);
	snprintf(name.event.text, sizeof(name.event.text), "places_%zu", index);
	return name;
}

static int write_definition(const struct set_probe *name, struct breakpoint_event *event,
			    int tracefs_fd)
{
	AUTO_VALUE(bytes_clear) struct bytes lines = {0};
	vec_each(place, &event->places) {
		bytes_printf(&lines, "%c:%s/%s %s:%#" PRIx64, event->is_return ? 'r' : 'p',
			     name->group.text, name->event.text, fd_path(event->file_fd).text,
			     place->offset);
		if (place->semaphore_offset)
			bytes_printf(&lines, "(%#" PRIx64 ")", place->semaphore_offset);
		bytes_printf(&lines, "\n");
	}
	int r = lines.failed ? -ENOMEM
			     : tracefs_write(tracefs_fd, "uprobe_events", (const char *)lines.data);
	char id[24];
	r = r < 0 ? r
		  : read_text(tracefs_fd,
			      formatted("events/%s/%s/id", name->group.text, name->event.text).text,
			      id, sizeof(id));
	if (r < 0)
		return r;
	event->tracepoint_id = strtoull(id, NULL, 10);
	return 0;
}

/* The program runs for all of the definition's events, whichever of them it is attached to. */
static int attach_program(const struct breakpoint_event *event, uint64_t cookie, bool everywhere)
{
	struct perf_event_attr attr = attributes_of(event);
	AUTO_CLOSE int fd =
		everywhere ? perf_open(&attr, -1, sched_getcpu()) : perf_open(&attr, 0, -1);
	LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = cookie);
	return fd < 0 ? fd : bpf_link_create(event->program_fd, fd, BPF_PERF_EVENT, &options);
}

static void drop_events_from(struct breakpoints *set, size_t first, int tracefs_fd)
{
	for (; set->events.count > first; set->events.count--) {
		struct breakpoint_event *event = &set->events.items[set->events.count - 1];
		struct set_probe name = name_of(set, set->events.count - 1);
		close_fd(&event->link_fd);
		if (*set->group)
			probe_remove(tracefs_fd, &name);
		close_fd(&event->file_fd);
		vec_clear(&event->places);
		idmap_clear(&event->place_by_key);
	}
}

int breakpoints_define(struct breakpoints *set, int tracefs_fd, bool everywhere, struct error *err)
{
	if (!*set->group)
		snprintf(set->group, sizeof(set->group), "%s", probe_group_of_process().text);
	for (; set->defined_count < set->events.count; set->defined_count++) {
		struct breakpoint_event *event = &set->events.items[set->defined_count];
		struct set_probe name = name_of(set, set->defined_count);
		int r = write_definition(&name, event, tracefs_fd);
		if (r == 0)
			r = event->link_fd =
				attach_program(event, cookie_of(set, event), everywhere);
		if (r >= 0)
			continue;
		drop_events_from(set, set->defined_count, tracefs_fd);
		if (faccessat(tracefs_fd, "uprobe_events", F_OK, 0) < 0)
			return fail(err, -EOPNOTSUPP,
				    "this kernel was built without uprobe_events");
		return fail_code(err, r, "the kernel refuses a probe in a program");
	}
	return 0;
}

void breakpoints_clear(struct breakpoints *set, int tracefs_fd)
{
	drop_events_from(set, 0, tracefs_fd);
	vec_clear(&set->events);
	set->defined_count = 0;
}
