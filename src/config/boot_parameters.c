#include "boot_parameters.h"

#include "boot_buffer.h"
#include "reserved_memory.h"

#include <inttypes.h>

#define DEFAULT_EVENTS "initcall:*"
/* These are always captured, to give tasks their names and modules their lifetimes. */
#define STATE_EVENTS "task:task_newtask,task:task_rename,module:module_load,module:module_free"
/* Unless a clock is named, the kernel changes it late in the boot, which erases the buffer. This
 * one is fine-grained from the first event on. */
#define CLOCK "local"
#define QUIET_BYTES (4 * MIB)
#define BUSY_MAX_BYTES (128 * MIB)
#define MEMORY_SHARE 7
#define PERSIST_DEFAULT_BYTES (4 * MIB)
#define PERSIST_STEP_BYTES (2 * MIB)
/* is_misnumbered() allows for headers that differ, and for pages that the kernel keeps back. */
#define LIST_MARGIN_BYTES 160
#define LIST_SLACK_BYTES 24

struct line {
	struct event_names known; /* empty if they cannot be checked */
	struct event_requests requests;
	struct bytes events, functions; /* each name after a comma */
	bool is_busy;
};

static void line_clear(struct line *line)
{
	event_names_clear(&line->known);
	vec_clear(&line->requests.all);
	bytes_clear(&line->events);
	bytes_clear(&line->functions);
}

static bool is_quiet(const char *name)
{
	static const char *const systems[] = {"initcall", "module",    "task", "printk",
					      "cpuhp",	  "regulator", "clk"};
	for (size_t i = 0; i < ARRAY_SIZE(systems); i++)
		if (strcspn(name, ":") == strlen(systems[i]) &&
		    strncmp(name, systems[i], strlen(systems[i])) == 0)
			return true;
	return false;
}

static void add_name(struct bytes *list, const char *name, size_t length, const char *suffix)
{
	char word[2 * sizeof(((struct event_request *)0)->pattern)];
	size_t size = (size_t)snprintf(word, sizeof(word), ",%.*s%s,",
				       (int)LESSER(length, sizeof(word) / 2), name, suffix);
	bool is_last = list->size >= size - 1 &&
		       memcmp(list->data + list->size - (size - 1), word, size - 1) == 0;
	if (!is_last && !(list->size && memmem(list->data, list->size, word, size)))
		bytes_append(list, word, size - 1);
}

static bool matches_whole_system(const struct line *line, const char *pattern, const char *name)
{
	vec_each(other, &line->known.all)
		if (strncmp(*other, name, strcspn(name, ":") + 1) == 0 &&
		    !event_pattern_matches(pattern, *other))
			return false;
	return true;
}

/* Expands wildcards, since the kernel's parameter knows only SYSTEM:*. */
static int add_events(struct line *line, const char *pattern, struct error *err)
{
	const char *wildcard = strpbrk(pattern, "*?[");
	if (!line->known.all.count && wildcard &&
	    (wildcard == pattern || strcmp(wildcard - 1, ":*") != 0))
		return fail(
			err, -EINVAL,
			"'%s' needs this kernel's list of events; run this with sudo, or write SYSTEM:* or whole names",
			pattern);
	if (!line->known.all.count) {
		add_name(&line->events, pattern, strlen(pattern), "");
		line->is_busy |= !is_quiet(pattern);
		return 0;
	}
	bool is_found = false;
	vec_each(name, &line->known.all) {
		if (!event_pattern_matches(pattern, *name))
			continue;
		bool is_whole = (wildcard || !strchr(pattern, ':')) &&
				matches_whole_system(line, pattern, *name);
		add_name(&line->events, *name, is_whole ? strcspn(*name, ":") : strlen(*name),
			 is_whole ? ":*" : "");
		line->is_busy |= !is_quiet(*name);
		is_found = true;
	}
	if (!is_found && event_is_built_in(pattern))
		return fail(
			err, -EINVAL,
			"a boot can capture only tracepoints and functions; %s begins with the recorder",
			pattern);
	return is_found ? 0 : event_names_suggest(&line->known, "event", pattern, err);
}

static int add_request(struct line *line, const struct event_request *request, struct error *err)
{
	const char *pattern = request->pattern;
	if (request->streams || request->with_stack || request->hz || request->period)
		return fail(
			err, -EINVAL,
			"a boot's events take no terms; give those to `lookback daemon --boot -e`");
	/* The line will be pasted into a boot loader's script. */
	if (pattern[strspn(
		    pattern,
		    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.:*?[]")])
		return fail(err, -EINVAL, "'%s' is not the name of an event", pattern);
	if (strncasecmp(pattern, FUNCTION_PREFIX, strlen(FUNCTION_PREFIX)) != 0)
		return add_events(line, pattern, err);
	pattern += strlen(FUNCTION_PREFIX);
	add_name(&line->functions, pattern, strlen(pattern), "");
	line->is_busy = true;
	return *pattern && !strchr(pattern, ':')
		       ? 0
		       : fail(err, -EINVAL, "'%s' names no functions", request->pattern);
}

static uint64_t fitting_bytes(bool is_busy)
{
	uint64_t memory_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize();
	uint64_t share_bytes =
		memory_bytes / MEMORY_SHARE / (uint64_t)sysconf(_SC_NPROCESSORS_ONLN);
	return GREATER(LESSER(share_bytes, is_busy ? BUSY_MAX_BYTES : QUIET_BYTES) / MIB, 2) * MIB;
}

static int compose(struct line *line, char **operands, struct error *err)
{
	int r = *operands ? 0 : event_requests_add(&line->requests, DEFAULT_EVENTS, false, err);
	for (; r == 0 && *operands; operands++)
		r = event_requests_add(&line->requests, *operands, false, err);
	vec_each(request, &line->requests.all)
		r = r < 0 ? r : add_request(line, request, err);
	/* These go unchecked, since the next kernel may have modules though this one has none. */
	for (const char *name = STATE_EVENTS; *name; name += strspn(name, ",")) {
		add_name(&line->events, name, strcspn(name, ","), "");
		name += strcspn(name, ",");
	}
	if (r == 0 && line->events.size + line->functions.size > BOOT_NAMES_MAX_BYTES)
		return fail(
			err, -E2BIG,
			"these events do not fit the kernel's command line; name whole systems, or fewer");
	return r == 0 && (!bytes_extend(&line->events, 1) || !bytes_extend(&line->functions, 2))
		       ? fail_memory(err)
		       : r;
}

static int write_capture(struct boot_parameters *boot, char **operands, struct error *err)
{
	AUTO_VALUE(line_clear) struct line line = {0};
	AUTO_CLOSE int root_fd = boot->is_unchecked ? -1 : tracefs_open(&boot->why_unchecked);
	if (root_fd >= 0 &&
	    event_names_read(root_fd, "available_events", &line.known, &boot->why_unchecked) == 0)
		*boot->why_unchecked.message = '\0';
	int r = compose(&line, operands, err);
	if (r < 0)
		return r;
	uint64_t bytes = boot->bytes ?: fitting_bytes(line.is_busy);
	/* At the kernel's default size, the recorder would think the buffer already released. */
	if (llabs((long long)(bytes / KIB) - TOP_BUFFER_DEFAULT_KB) < 64)
		bytes = (TOP_BUFFER_DEFAULT_KB + 64) * KIB;
	boot->bytes = bytes;
	const char *functions = (const char *)line.functions.data + 1;
	snprintf(boot->text, sizeof(boot->text),
		 BOOT_TAG "=1 trace_event=%s trace_buf_size=%" PRIu64 "%s trace_clock=" CLOCK
			  "%s%s",
		 (const char *)line.events.data + 1, (uint64_t)(bytes / (bytes % MIB ? KIB : MIB)),
		 bytes % MIB ? "K" : "M", *functions ? " ftrace=function ftrace_filter=" : "",
		 functions);
	return 0;
}

/*
 * The kernel lists each CPU's pages, in 4 bytes each, after a header. Where only the header makes
 * the list spill onto another page, Linux 7.3 misnumbers the pages, and drops them all at the next
 * boot. Every multiple of 4M is such a size.
 */
static bool is_misnumbered(uint64_t cpu_bytes)
{
	uint64_t page_bytes = (uint64_t)getpagesize();
	uint64_t list_bytes = cpu_bytes / (page_bytes + sizeof(int)) * sizeof(int);
	return (list_bytes + LIST_MARGIN_BYTES) % page_bytes < LIST_MARGIN_BYTES + LIST_SLACK_BYTES;
}

/* The kernel shares the reserved memory among all the CPUs that there can be. */
static void write_persist(struct boot_parameters *boot)
{
	uint64_t cpus = (uint64_t)sysconf(_SC_NPROCESSORS_CONF);
	uint64_t bytes = (boot->persist_bytes ?: PERSIST_DEFAULT_BYTES) * cpus;
	bytes = ROUND_UP(bytes, PERSIST_STEP_BYTES);
	while (is_misnumbered(bytes / cpus))
		bytes += PERSIST_STEP_BYTES;
	struct reservation chosen = reservation_choose(bytes, !boot->is_unchecked);
	size_t used = strlen(boot->text);
	snprintf(boot->text + used, sizeof(boot->text) - used, "%s%s", used ? " " : "",
		 chosen.parameters);
	boot->survives_kexec = chosen.is_fixed;
	boot->reserved_bytes = bytes;
}

int boot_parameters_make(struct boot_parameters *boot, char **events, struct error *err)
{
	boot->persists |= boot->persist_bytes != 0;
	boot->captures = *events || boot->bytes || !boot->persists;
	int r = boot->captures ? write_capture(boot, events, err) : 0;
	if (r == 0 && boot->persists)
		write_persist(boot);
	return r;
}
