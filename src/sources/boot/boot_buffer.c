#include "boot_buffer.h"

#include "clocks.h"
#include "event_format.h"
#include "fileio.h"
#include "formatted.h"
#include "slab_caches.h"
#include "units.h"

#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>

/*
 * The kernel fires this with interrupts off, so nothing can come between its entries in two
 * buffers. A signal that we send ourselves carries a number of our choice there.
 */
#define MARKER_EVENT "signal:signal_generate"
#define MARKER_FIELD "errno"
#define MARKER_SIGNAL SIGURG
/* Trial signals come first, since the first are slow and the marker's two times must be close. */
#define MARKER_TRIALS 3
#define PARAMETERS_MAX_BYTES (64 * KIB)

struct parameters {
	struct bytes text;
	const char *tag, *events, *size, *tracer, *functions;
};

static void parameters_clear(struct parameters *parameters)
{
	bytes_clear(&parameters->text);
}

static int read_parameters(struct parameters *found, struct error *err)
{
	const struct {
		const char *name, **value;
	} wanted[] = {{BOOT_TAG, &found->tag},
		      {"trace_event", &found->events},
		      {"trace_buf_size", &found->size},
		      {"ftrace", &found->tracer},
		      {"ftrace_filter", &found->functions}};
	int r = read_file(AT_FDCWD, "/proc/cmdline", PARAMETERS_MAX_BYTES, &found->text);
	if (r < 0)
		return fail_code(err, r, "cannot read /proc/cmdline");
	for (char *rest = (char *)found->text.data, *word;
	     (word = strsep(&rest, " \t\n")) && strcmp(word, "--") != 0;) {
		const char *name = strsep(&word, "=");
		for (char *dash; (dash = strchr(name, '-'));)
			*dash = '_';
		if (word && *word == '"')
			word++;
		if (word)
			word[strcspn(word, "\"")] = '\0';
		for (size_t i = 0; i < ARRAY_SIZE(wanted); i++)
			if (strcmp(name, wanted[i].name) == 0)
				*wanted[i].value = word ? word : "";
	}
	if (!found->tag)
		return fail(
			err, -ENOENT,
			"--boot: the kernel's parameters lack " BOOT_TAG
			", so ftrace's buffer is not ours; add those that `lookback boot` prints, and reboot");
	return 0;
}

bool boot_buffer_is_ours(void)
{
	AUTO_VALUE(parameters_clear) struct parameters parameters = {0};
	return read_parameters(&parameters, NULL) == 0;
}

static int request_list(struct event_requests *requests, const char *prefix, const char *list,
			struct error *err)
{
	for (size_t length; list && *list; list += length + (list[length] != '\0')) {
		length = strcspn(list, ",\n");
		struct event_request event = {.is_from_boot = true};
		snprintf(event.pattern, sizeof(event.pattern), "%s%.*s", prefix, (int)length, list);
		if (length && *list != '!' && !vec_push(&requests->all, event))
			return fail_memory(err);
	}
	return 0;
}

/* Taking the buffer over shrinks it, so one of any other size no longer holds the boot. */
static bool has_boot_size(int root_fd, const char *size)
{
	char text[64];
	uint64_t bytes, kb;
	if (!size || parse_size(size, &bytes, NULL) < 0 ||
	    read_text(root_fd, "buffer_size_kb", text, sizeof(text)) < 0)
		return false;
	kb = strtoull(text, NULL, 10);
	/* The kernel rounds to whole pages. */
	return (uint64_t)llabs((long long)(kb * KIB - bytes)) <= 2ULL * getpagesize() + bytes / 128;
}

int boot_buffer_find(struct boot_buffer *boot, struct event_requests *requests, struct error *err)
{
	AUTO_VALUE(parameters_clear) struct parameters parameters = {0};
	int r = read_parameters(&parameters, err);
	if (r < 0)
		return r;
	AUTO_CLOSE int root_fd = tracefs_open(err);
	if (root_fd < 0)
		return root_fd;
	boot->is_untaken = has_boot_size(root_fd, parameters.size);
	AUTO_VALUE(bytes_clear) struct bytes enabled = {0};
	if (boot->is_untaken)
		tracefs_read(root_fd, "set_event", &enabled);
	r = request_list(requests, "",
			 enabled.size ? (const char *)enabled.data : parameters.events, err);
	if (r == 0 && parameters.tracer && strcmp(parameters.tracer, "function") == 0)
		r = request_list(requests, FUNCTION_PREFIX,
				 parameters.functions ? parameters.functions : "*", err);
	return r;
}

void boot_buffer_hide_recorder(struct boot_buffer *boot, bool hides)
{
	AUTO_CLOSE int root_fd = boot->is_untaken ? tracefs_open(NULL) : -1;
	if (root_fd < 0)
		return;
	char filter[80] = "0";
	if (hides) {
		AUTO_VALUE(bytes_clear) struct bytes caches = {0};
		boot->slab_objects = slab_caches_read(&caches);
		boot->slab_ns = monotonic_ns();
		snprintf(filter, sizeof(filter), "common_pid != %d || common_flags & %u", getpid(),
			 TRACE_FLAG_IN_HARDIRQ | TRACE_FLAG_IN_SOFTIRQ);
	}
	tracefs_write(root_fd, "events/kmem/filter", filter);
}

/* Runs the visitor on each CPU in turn, and says whether it could get there. */
static void run_on_each_cpu(size_t count, void (*visit)(void *context, uint32_t cpu, bool is_there),
			    void *context)
{
	size_t bytes = CPU_ALLOC_SIZE(count);
	AUTO_FREE cpu_set_t *before = malloc(bytes);
	AUTO_FREE cpu_set_t *one = malloc(bytes);
	if (!before || !one || sched_getaffinity(0, bytes, before) < 0)
		return;
	for (uint32_t cpu = 0; cpu < count; cpu++) {
		CPU_ZERO_S(bytes, one);
		CPU_SET_S(cpu, bytes, one);
		visit(context, cpu, sched_setaffinity(0, bytes, one) == 0);
	}
	sched_setaffinity(0, bytes, before);
}

/* How the marker's event was set up in one buffer before we enabled it. */
struct saved_event {
	int fd;
	bool was_enabled;
	char filter[PAGE_BYTES];
};

static void enable_marker(struct saved_event *saved, int instance_fd, uint32_t token)
{
	char enabled[8] = "", filter[2 * PAGE_BYTES];
	*saved = (struct saved_event){.fd = instance_fd};
	read_text(instance_fd, event_path(MARKER_EVENT, "enable").text, enabled, sizeof(enabled));
	read_text(instance_fd, event_path(MARKER_EVENT, "filter").text, saved->filter,
		  sizeof(saved->filter));
	saved->was_enabled = *enabled == '1';
	bool is_filtered = strcmp(saved->filter, "none") != 0;
	snprintf(filter, sizeof(filter), MARKER_FIELD " == %u || " MARKER_FIELD " == %u%s%s%s",
		 token, token - 1, is_filtered ? " || (" : "", is_filtered ? saved->filter : "",
		 is_filtered ? ")" : "");
	if (!is_filtered)
		memcpy(saved->filter, "0", 2);
	if (is_filtered || !saved->was_enabled)
		tracefs_write(instance_fd, event_path(MARKER_EVENT, "filter").text, filter);
	tracefs_write(instance_fd, event_path(MARKER_EVENT, "enable").text, "1");
}

static void restore_marker(const struct saved_event *saved)
{
	if (!saved->was_enabled)
		tracefs_write(saved->fd, event_path(MARKER_EVENT, "enable").text, "0");
	tracefs_write(saved->fd, event_path(MARKER_EVENT, "filter").text, saved->filter);
}

/* Sets `marker_ns` to a rough time. */
static void write_marker(void *context, uint32_t cpu, bool is_there)
{
	struct boot_buffer *boot = context;
	if (!is_there)
		return;
	for (int left = MARKER_TRIALS; left >= 0; left--)
		syscall(SYS_rt_sigqueueinfo, getpid(), MARKER_SIGNAL,
			&(siginfo_t){.si_signo = MARKER_SIGNAL,
				     .si_code = SI_QUEUE,
				     .si_errno = (int)boot->marker.token - (left > 0)});
	boot->cpus.items[cpu].marker_ns = monotonic_ns();
}

/* Drops what our buffers have from before their markers, before anything can overwrite those. */
static void cut_own(struct boot_buffer *boot, const struct tracing *tracing, uint32_t cpu)
{
	uint64_t *marker_ns = &boot->cpus.items[cpu].marker_ns, rough_ns = *marker_ns;
	struct cut_marker marker = boot->marker;
	marker.keeps_before = false;
	each_recorded_group(group, tracing) {
		AUTO_VALUE(trace_pipe_close)
		struct trace_pipe pipe = group_pipe(group, cpu, &tracing->stacks);
		pipe.marker = &marker;
		if (trace_pipe_open(&pipe) < 0)
			continue;
		while (!pipe.marker_ns && pipe.last_ns <= rough_ns && trace_pipe_read(&pipe))
			continue;
		*marker_ns = pipe.marker_ns ? pipe.marker_ns : *marker_ns;
	}
}

void boot_buffer_count_doubled(struct boot_buffer *boot, const struct ring_view *ring)
{
	struct boot_cpu *cpu = vec_at(&boot->cpus, ring->writer);
	struct ring_cursor cursor = {0};
	struct page page;
	while (cpu && ring->stream == STREAM_SCHED && ring_follow(ring, &cursor, &page, 1) &&
	       page.header.base_time < cpu->marker_ns) {
		struct record_walk walk = page_records(&page);
		struct event event;
		for (struct record record;
		     record_next(&walk, &record) > 0 && record.time < cpu->marker_ns;)
			if (event_decode(&page, &record, &event) && event.type < EVENT_MIGRATION)
				cpu->doubled[event.type]++;
	}
}

static int learn_marker(struct boot_buffer *boot, int root_fd, struct error *err)
{
	AUTO(state_free) struct state *state = NULL;
	const struct trace_definition *definition;
	int r = event_format_load(root_fd, MARKER_EVENT, &state, &definition, err);
	if (r < 0)
		return r;
	const struct trace_field *field = trace_field_named(definition, MARKER_FIELD);
	if (!field)
		return fail(err, -EPROTO,
			    "this kernel's " MARKER_EVENT " has no field " MARKER_FIELD);
	/* Far above any real errno, and positive. */
	boot->marker = (struct cut_marker){.id = (uint16_t)definition->id,
					   .offset = field->facts.offset,
					   .token = (uint32_t)(random_id() >> 34) | 1U << 30 | 1U,
					   .keeps_before = true};
	return 0;
}

int boot_buffer_cut(struct boot_buffer *boot, struct tracing *tracing, const struct cpus *cpus,
		    struct error *err)
{
	int root_fd = tracing->root_fd, r = learn_marker(boot, root_fd, err);
	while (r == 0 && boot->cpus.count < cpus->possible)
		r = vec_push(&boot->cpus, (struct boot_cpu){0}) ? 0 : fail_memory(err);
	if (r < 0)
		return r;
	char on[8] = "";
	read_text(root_fd, "tracing_on", on, sizeof(on));
	boot->was_off = *on != '1';
	boot->overlap_ns = monotonic_ns();

	struct saved_event saved[GROUP_COUNT];
	size_t count = 0;
	if (!boot->was_off) {
		enable_marker(&saved[count++], root_fd, boot->marker.token);
		each_recorded_group(group, tracing)
			enable_marker(&saved[count++], group->instance.fd, boot->marker.token);
		run_on_each_cpu(cpus->possible, write_marker, boot);
		tracefs_write(root_fd, "tracing_on", "0");
	}
	struct buffer_stats stats = {0};
	boot->cut_ns = monotonic_ns();
	tracefs_stats(root_fd, (uint32_t)sched_getcpu(), &stats);
	boot->rough_offset_ns = (int64_t)(boot->cut_ns - stats.now_ns);

	for (uint32_t cpu = 0; cpu < cpus->possible; cpu++)
		if (cpus->generations[cpu] && boot->cpus.items[cpu].marker_ns)
			cut_own(boot, tracing, cpu);
	while (count)
		restore_marker(&saved[--count]);
	return 0;
}

/* Each CPU frees its own buffer, so that the events of freeing spread over all of our buffers. */
static void shrink(void *context, uint32_t cpu, bool is_there)
{
	if (is_there)
		tracefs_write(*(const int *)context,
			      formatted("per_cpu/cpu%u/buffer_size_kb", cpu).text,
			      formatted("%d", TOP_BUFFER_DEFAULT_KB).text);
}

void boot_buffer_release(const struct boot_buffer *boot, int root_fd)
{
	tracefs_empty(root_fd, "set_event");
	tracefs_write(root_fd, "current_tracer", "nop");
	tracefs_empty(root_fd, "set_ftrace_filter");
	tracefs_empty(root_fd, "trace");
	run_on_each_cpu(boot->cpus.count, shrink, &root_fd);
	tracefs_write(root_fd, "buffer_size_kb", formatted("%d", TOP_BUFFER_DEFAULT_KB).text);
	tracefs_write(root_fd, "tracing_on", "1");
}

void boot_buffer_clear(struct boot_buffer *boot)
{
	vec_clear(&boot->cpus);
}
