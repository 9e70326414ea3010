/* `probe add` and `probe remove`, for probes that other tools record. */
#include "formatted.h"
#include "name_table.h"
#include "probe_command.h"
#include "probe_events.h"

#include <fnmatch.h>

static struct formatted full_name(const struct probe_name *group, const struct probe_name *event)
{
	return formatted("%s:%s", group->text, event->text);
}

static void show_event(const char *name, bool is_json)
{
	if (is_json)
		json_result_text("event", name);
	else
		output_line(&results, "%s", name);
}

/* If an event of the same name exists, the kernel would silently add our places to it. */
static int check_vacant(int root_fd, const struct resolved *resolved, struct error *err)
{
	vec_each(probe, &resolved->set.all) {
		struct formatted name = full_name(&probe->group, &probe->event);
		if (faccessat(root_fd, event_path(name.text, "").text, F_OK, 0) == 0)
			return fail(err, -EEXIST,
				    "%s is set already; use `lookback probe remove %s` first",
				    name.text, name.text);
	}
	return 0;
}

static int add_places(int root_fd, const struct resolved *resolved, bool is_json)
{
	AUTO_VALUE(name_table_clear) struct name_table shown = {0};
	int status = EXIT_SUCCESS;
	struct error err;
	vec_each(probe, &resolved->set.all) {
		struct formatted name = full_name(&probe->group, &probe->event);
		size_t known = shown.names.count;
		int r = probe_add(root_fd, resolved, probe, &err);
		if (r < 0)
			status = report(&err);
		else if (name_table_add(&shown, name.text) >= known)
			show_event(name.text, is_json);
		if (r == -EOPNOTSUPP || r == -EPERM)
			break;
	}
	return status;
}

static int run_add(char **argv)
{
	struct probe_options settings = {0};
	struct arguments arguments = parse_arguments(&probe_add_command, argv, &settings);
	struct error err;
	AUTO_CLOSE int root_fd = -1;
	int status = EXIT_SUCCESS;
	for (char **name = arguments.operands; *name; name++) {
		AUTO_VALUE(resolved_clear) struct resolved resolved = {0};
		int r = resolve_operand(&probe_add_command, *name, &settings, USE_HERE, &resolved,
					&err);
		if (r == 0 && root_fd < 0 && (root_fd = tracefs_open(&err)) < 0)
			return report(&err);
		r = r < 0 ? r : check_vacant(root_fd, &resolved, &err);
		status |= r < 0 ? report(&err) : add_places(root_fd, &resolved, arguments.json);
	}
	return status;
}

struct removal {
	int root_fd;
	bool is_json;
	struct probe_request request;
	struct resolved cached; /* the cache may give the probes a group of their own */
	struct binary binary;
	struct name_table seen;
	int status;
};

static void removal_clear(struct removal *removal)
{
	resolved_clear(&removal->cached);
	binary_close(&removal->binary);
	name_table_clear(&removal->seen);
}

static bool has_our_group(const struct removal *removal, const struct set_probe *probe)
{
	const char *group = probe->group.text, *wanted = removal->request.choice.group.text;
	vec_each(cached, &removal->cached.set.all)
		if (strcmp(cached->group.text, group) == 0)
			return true;
	return !is_recorders_probe(group) &&
	       fnmatch(*wanted ? wanted
			       : "@(" KERNEL_GROUP "|" KERNEL_GROUP "_*|" SDT_GROUP_PREFIX "*)",
		       group, FNM_EXTMATCH) == 0;
}

static bool is_in_binary(const struct binary *binary, const struct set_probe *probe)
{
	if (!binary->file.elf || binary->kind != BUILD_USER)
		return !*binary->file_path || !probe->is_user;
	size_t length = strlen(binary->file_path);
	/* It was set through a descriptor if ftrace could not take the path. */
	return strcmp(line_path_of(binary->file_path).text, binary->file_path) != 0
		       ? strncmp(probe->place, "/proc/", strlen("/proc/")) == 0
		       : strncmp(probe->place, binary->file_path, length) == 0 &&
				 probe->place[length] == ':';
}

/* The pattern NAME also matches "NAME__2", the event of a second function of that name. */
static bool has_name(struct probe_name event, const char *pattern)
{
	if (fnmatch(pattern, event.text, 0) == 0)
		return true;
	char *last = strrchr(event.text, '_');
	if (!last || last == event.text || last[-1] != '_' || !last[1] ||
	    last[1 + strspn(last + 1, "0123456789")])
		return false;
	last[-1] = '\0';
	return fnmatch(pattern, event.text, 0) == 0;
}

static void remove_if_named(void *context, const struct set_probe *probe)
{
	struct removal *removal = context;
	struct formatted name = full_name(&probe->group, &probe->event);
	size_t known = removal->seen.names.count;
	if (!has_name(probe->event, removal->request.choice.event.text) ||
	    !has_our_group(removal, probe) || !is_in_binary(&removal->binary, probe) ||
	    name_table_add(&removal->seen, name.text) < known)
		return;
	int r = probe_remove(removal->root_fd, probe);
	if (r == 0)
		show_event(name.text, removal->is_json);
	else
		say("cannot remove %s: %s", name.text,
		    r == -EBUSY ? "something is recording it" : strerror(-r));
	removal->status |= r < 0;
}

static int run_remove(char **argv)
{
	struct probe_options settings = {0};
	struct arguments arguments = parse_arguments(&probe_remove_command, argv, &settings);
	struct error err;
	AUTO_CLOSE int root_fd = tracefs_open(&err);
	if (root_fd < 0)
		return report(&err);
	int status = EXIT_SUCCESS;
	for (char **name = arguments.operands; *name; name++) {
		AUTO_VALUE(removal_clear)
		struct removal removal = {.root_fd = root_fd, .is_json = arguments.json};
		if (probe_request_parse(*name, &removal.request, &err) < 0)
			usage_error(&probe_remove_command, "%s", err.message);
		probe_resolve(&removal.request, &settings, USE_ELSEWHERE, &removal.cached, NULL);
		/* The program may have been removed since its probes were set. */
		const char *binary = removal.request.binary;
		if (binary && binary_open(binary, &removal.binary, NULL) < 0 &&
		    !module_is_loaded(binary)) {
			say("cannot open %s; leave out @%s, and the name alone chooses", binary,
			    binary);
			status = EXIT_FAILURE;
			continue;
		}
		probes_each(root_fd, remove_if_named, &removal);
		if (!removal.seen.names.count)
			say("no probe %s is set", *name);
		status |= removal.status || !removal.seen.names.count;
	}
	return status;
}

static const struct option add_options[] = {
	{CACHE_DIR_OPTION, STORED_IN(struct probe_options, cache_dir)},
	{FORCE_OPTION, STORED_IN(struct probe_options, force)},
	{0}};

const struct command probe_add_command = {
	.name = "probe add",
	.summary = "Set cached probes for perf and ftrace, and print their events",
	.operands = {.usage = "NAME[@BINARY]...", .least = 1, .most = SIZE_MAX},
	.details = "NAME may have wildcards, and may be written '$NAME' or %NAME. The probes stay\n"
		   "until they are removed. lookback's own recorders need only -e probe:NAME.",
	.example = "sudo perf record -a -e \"$(sudo lookback probe add do_sys_openat2)\"",
	.options = add_options,
	.run = run_add,
};

static const struct option remove_options[] = {
	{CACHE_DIR_OPTION, STORED_IN(struct probe_options, cache_dir)}, {0}};

const struct command probe_remove_command = {
	.name = "probe remove",
	.summary = "Remove probes that `probe add` has set",
	.operands = {.usage = "[GROUP:]NAME[@BINARY]...", .least = 1, .most = SIZE_MAX},
	.details = "NAME may have wildcards. The cache keeps the probes.",
	.example = "sudo lookback probe remove do_sys_openat2",
	.options = remove_options,
	.run = run_remove,
};
