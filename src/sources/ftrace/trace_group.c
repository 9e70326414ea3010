#include "trace_group.h"

#include "descriptors.h"
#include "formatted.h"
#include "units.h"

/* All counts here are of our pages, of which one of the kernel's may hold several. */
#define IN_KERNEL_PAGE ((uint32_t)getpagesize() / PAGE_BYTES)
#define KERNEL_MIN_PAGES (2 * IN_KERNEL_PAGE)
#define RING_MIN_PAGES (4 * IN_KERNEL_PAGE)
/* A stream is drained as it comes, so its buffer need only outlast the wait for a CPU. */
#define STREAM_KERNEL_MAX_PAGES (8000 * KIB / PAGE_BYTES)
#define FILTER_REASON "\nparse_error: "

static const char *const roles[GROUP_COUNT] = {
	"snapshot",	 "stream",	"snapshot-stacks",	"stream-stacks",
	"snapshot-user", "stream-user", "snapshot-stacks-user", "stream-stacks-user",
	"triggers"};

static int configure(const struct trace_group *group, struct error *err)
{
	bool stacks = group->kind & GROUP_STACKS;
	/* The kernel counts the bytes that its pages have for events. */
	struct formatted size = formatted("%llu", group->kernel_pages / IN_KERNEL_PAGE *
							  (getpagesize() - 16ULL) / KIB);
	/* An instance begins with the options that others have given the top level. */
	const char *const settings[][2] = {
		{"tracing_on", "0"},
		{"buffer_size_kb", size.text},
		{"trace_clock", "mono"},
		{"buffer_percent", group->kind == GROUP_TRIGGERS ? "0" : "6"},
		{"trace_options", "overwrite"},
		{"trace_options", stacks ? "stacktrace" : "nostacktrace"},
		{"trace_options", stacks ? "userstacktrace" : "nouserstacktrace"},
	};
	for (size_t i = 0; i < ARRAY_SIZE(settings); i++) {
		int r = tracefs_write(group->instance.fd, settings[i][0], settings[i][1]);
		if (r == -ENOMEM)
			return fail(err, r,
				    "the kernel has no room for ftrace's buffer; lower --memory");
		if (r < 0 && strncmp(settings[i][1], "no", 2) != 0)
			return fail_code(err, r, "cannot set ftrace's %s to %s", settings[i][0],
					 settings[i][1]);
	}
	return 0;
}

int group_open(struct trace_group *group, unsigned kind, int root_fd, uint32_t pages,
	       const struct source_setup *setup, struct error *err)
{
	const struct cpus *cpus = setup->cpus;
	/* Our records are a little longer, and the ring should hold all that the kernel's does. */
	uint32_t kernel_pages = kind & GROUP_PROGRAMS ? 0
				: kind & GROUP_STREAMS
					? LESSER(pages / 4 * 3, STREAM_KERNEL_MAX_PAGES)
					: (uint32_t)(pages * 45ULL / 100);
	*group = (struct trace_group){
		.kind = kind,
		.identity = {.ring_id = setup->identity.ring_id | (uint16_t)random_id(),
			     .stream = STREAM_TRACE},
		.pins = setup->pins,
		.cpu_count = cpus->possible,
		.kernel_pages =
			GREATER(kernel_pages - kernel_pages % IN_KERNEL_PAGE, KERNEL_MIN_PAGES),
		.ring_pages = GREATER(pages - kernel_pages, RING_MIN_PAGES),
		.rings = calloc(cpus->possible, sizeof(*group->rings)),
	};
	memcpy(group->identity.boot_id, setup->identity.boot_id, sizeof(group->identity.boot_id));
	if (!group->rings ||
	    shared_array_plain(cpus->possible * sizeof(struct pipe_totals), &group->totals) < 0)
		return fail_memory(err);
	int r = instance_create(root_fd, roles[kind], &group->instance, err);
	if (r == 0)
		r = configure(group, err);
	for (uint32_t cpu = 0; r == 0 && cpu < cpus->possible; cpu++)
		r = cpus->generations[cpu] ? group_add_cpu(group, cpu, err) : 0;
	return r;
}

void group_close(struct trace_group *group, int root_fd)
{
	instance_remove(root_fd, &group->instance);
	for (uint32_t cpu = 0; group->rings && cpu < group->cpu_count; cpu++)
		shared_array_free(&group->rings[cpu]);
	free(TAKE(group->rings));
	shared_array_free(&group->totals);
}

int group_add_cpu(struct trace_group *group, uint32_t cpu, struct error *err)
{
	struct shared_array *ring = &group->rings[cpu];
	if (ring->data)
		return 0;
	/* In a BPF array, because a filtered crash dump keeps those pages. */
	int r = group->kind == GROUP_TRIGGERS
			? -1
			: shared_array_new("lb_ftrace", PAGE_BYTES, group->ring_pages, 0, ring);
	if (r < 0)
		r = shared_array_plain((size_t)group->ring_pages * PAGE_BYTES, ring);
	if (r < 0)
		return fail_code(err, r, "cannot make a ring for ftrace's events; lower --memory");
	group->identity.writer = cpu;
	if (group->kind == GROUP_TRIGGERS)
		group->identity.ring_id = 0;
	pages_label(ring->data, group->ring_pages, &group->identity);
	pins_put_per_run(
		group->pins,
		formatted("%u_%u_%u", group->kind, (uint16_t)group->identity.ring_id, cpu).text,
		ring->fd);
	return 0;
}

/* The file then holds the filter, a line that points at the fault, and the reason. */
static int explain_filter(const struct trace_group *group, const struct traced *traced,
			  const char *filter, struct error *err)
{
	const char *event = traced->name;
	AUTO_VALUE(bytes_clear) struct bytes answer = {0};
	char *reason = tracefs_read(group->instance.fd,
				    event_path(traced_event(traced), "filter").text, &answer) < 0
			       ? NULL
			       : strstr((char *)answer.data, FILTER_REASON);
	if (!reason)
		return fail(err, -EINVAL, "the kernel refuses the filter for %s: %.600s", event,
			    filter);
	*reason = '\0';
	reason += strlen(FILTER_REASON);
	reason[strcspn(reason, "\n")] = '\0';
	const char *pointer = strrchr((char *)answer.data, '\n');
	int position = (int)LESSER(pointer ? strcspn(pointer + 1, "^") : 0, strlen(filter));
	int shown = LESSER(position, 300);
	return fail(err, -EINVAL,
		    "the kernel refuses the filter for %s: %s, at character %d: %.*s<HERE>%.300s",
		    event, reason, position + 1, shown, filter + position - shown,
		    filter + position);
}

int group_set_filter(const struct trace_group *group, const struct traced *traced,
		     const char *filter, struct error *err)
{
	int r = tracefs_write(group->instance.fd, event_path(traced_event(traced), "filter").text,
			      filter ? filter : "0");
	if (filter && is_descriptor_shortage(r))
		return fail_code(err, r, "cannot set the filter for %s", traced->name);
	return r < 0 && filter ? explain_filter(group, traced, filter, err) : 0;
}

static int enable_calls(struct trace_group *group, int root_fd, const char *pattern,
			struct error *err)
{
	/* The kernel reads a last word without a newline only at close(), and hides its error. */
	int r = tracefs_write(group->instance.fd, "set_ftrace_filter",
			      formatted("%s\n", pattern).text);
	if (r == -ENOENT)
		return fail(err, r, "this kernel was built without the function tracer");
	AUTO_VALUE(event_names_clear) struct event_names functions = {0};
	if (r == -EINVAL &&
	    event_names_read(root_fd, "available_filter_functions", &functions, NULL) == 0)
		return event_names_suggest(&functions, "function that ftrace can trace", pattern,
					   err);
	/* A module that is not loaded matches nothing yet, and an empty filter matches all. */
	bool is_listed = r == 0 && event_names_read(group->instance.fd, "set_ftrace_filter",
						    &functions, NULL) == 0;
	bool is_waiting = is_listed && !functions.all.count;
	for (size_t i = 0; is_listed && i < functions.all.count; i++)
		is_waiting |= strchr(functions.all.items[i], ':') != NULL;
	if (r == -EPERM)
		return fail(
			err, r,
			"this kernel forbids tracing functions, even to root; a tracepoint may do instead");
	if (is_waiting)
		return fail(err, -ENOENT, "no function matches '%s'; is its module loaded?",
			    pattern);
	group->has_calls |= r == 0;
	return r < 0 ? fail_code(err, r, "cannot trace the functions %s", pattern) : 0;
}

int group_enable(struct trace_group *group, int root_fd, const struct traced *traced,
		 struct error *err)
{
	if (traced->is_call)
		return enable_calls(group, root_fd, traced->name, err);
	const char *filter =
		group->kind == GROUP_TRIGGERS ? traced->trigger_filter : traced->filter;
	if (filter && group_set_filter(group, traced, filter, err) < 0)
		return -EBADMSG;
	/* The kernel has judged the filter, but ftrace would set breakpoints in every process. */
	if (traced_is_in_program(traced))
		return 0;
	int r = tracefs_write(group->instance.fd, event_path(traced_event(traced), "enable").text,
			      "1");
	return r < 0 ? fail_code(err, r, "the kernel cannot enable %s", traced->name) : 0;
}

int group_switch(const struct trace_group *group, bool on, struct error *err)
{
	int r = 0;
	if (on && group->has_calls) {
		tracefs_write(group->instance.fd, "trace_options", "function-trace");
		r = tracefs_write(group->instance.fd, "current_tracer", "function");
	}
	if (r == 0)
		r = tracefs_write(group->instance.fd, "tracing_on", on ? "1" : "0");
	return r < 0 ? fail_code(err, r, "cannot start ftrace") : 0;
}

struct trace_pipe group_pipe(const struct trace_group *group, uint32_t cpu,
			     const struct stack_layout *stacks)
{
	return (struct trace_pipe){
		.instance_fd = group->instance.fd,
		.cpu = cpu,
		.pages = group->rings[cpu].data,
		.page_count = group->ring_pages,
		.totals = group_totals(group, cpu),
		.stacks = (group->kind & (GROUP_STACKS | GROUP_PROGRAMS)) == GROUP_STACKS ? stacks
											  : NULL,
		.is_streamed = group->kind & GROUP_STREAMS,
	};
}

struct ring_view group_ring(const struct trace_group *group, uint32_t cpu)
{
	return ring_head_view(&group_totals(group, cpu)->head, group->rings[cpu].data,
			      group->ring_pages);
}
