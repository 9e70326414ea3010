/* `probe query` and `probe script`, which write probes out for others to set. */
#include "fileio.h"
#include "probe_command.h"
#include "script.h"

struct settings {
	struct probe_options probes;
	const char *path, *output;
};

static int set_absolute_path(void *target, const char *value, struct error *err)
{
	*(const char **)target = value;
	return *value == '/' && strlen(value) < PATH_MAX
		       ? 0
		       : fail(err, -EINVAL, "it must begin with /, and have under %d bytes",
			      PATH_MAX);
}

/* NULL for the kernel and its modules. */
static const char *path_there(const struct settings *settings, const struct resolved *resolved,
			      struct line_path *room)
{
	*room = resolved_target(resolved);
	return build_kind(&resolved->build) != BUILD_USER ? NULL
	       : settings->path				  ? settings->path
							  : room->text;
}

static int run_query(char **argv)
{
	struct settings settings = {0};
	struct arguments arguments = parse_arguments(&probe_query_command, argv, &settings);
	struct json *json = arguments.json ? &(struct json){.out = &results} : NULL;
	int status = EXIT_SUCCESS;
	for (char **name = arguments.operands; *name; name++) {
		AUTO_VALUE(resolved_clear) struct resolved resolved = {0};
		struct error err;
		struct line_path room;
		if (resolve_operand(&probe_query_command, *name, &settings.probes,
				    settings.path ? USE_ELSEWHERE : USE_SHOWN, &resolved,
				    &err) < 0 ||
		    show_probe_lines(&resolved, path_there(&settings, &resolved, &room), json,
				     &err) < 0)
			status = report(&err);
	}
	return status;
}

static int run_script(char **argv)
{
	struct settings settings = {0};
	struct arguments arguments = parse_arguments(&probe_script_command, argv, &settings);
	AUTO_VALUE(bytes_clear) struct bytes script = {0};
	struct error err;
	script_begin(&script);
	for (char **name = arguments.operands; *name; name++) {
		AUTO_VALUE(resolved_clear) struct resolved resolved = {0};
		struct line_path room;
		if (resolve_operand(&probe_script_command, *name, &settings.probes, USE_ELSEWHERE,
				    &resolved, &err) < 0)
			return report(&err);
		if (settings.output &&
		    is_same_file(settings.output, resolved_target(&resolved).text) &&
		    fail(&err, -EINVAL, "--output would replace %s",
			 resolved_target(&resolved).text))
			return report(&err);
		script_add(&script, &resolved, path_there(&settings, &resolved, &room));
	}
	script_end(&script);
	int r = script.failed ? -ENOMEM
		: settings.output
			? replace_file(AT_FDCWD, settings.output, script.data, script.size, 0777)
			: 0;
	if (r < 0 && fail_code(&err, r, "cannot write %s", settings.output ?: "the script"))
		return report(&err);
	if (arguments.json)
		json_result_text("script", (char *)script.data);
	else if (!settings.output)
		output_raw(&results, (char *)script.data);
	return EXIT_SUCCESS;
}

#define PATH_OPTION                                                          \
	"path", .value = "FILE", .type = &absolute_path_type, SETTING(path), \
		.help = "Where the program is on the other machine"

static const struct option_type absolute_path_type = {.set = set_absolute_path};
static const struct option query_options[] = {{CACHE_DIR_OPTION, SETTING(probes.cache_dir)},
					      {PATH_OPTION},
					      {FORCE_OPTION, SETTING(probes.force)},
					      {0}};

const struct command probe_query_command = {
	.name = "probe query",
	.summary = "Print probes as lines for kprobe_events or uprobe_events",
	.operands = {.usage = "[BUILD-ID:]NAME[@BINARY]...", .least = 1, .most = SIZE_MAX},
	.details = "NAME may have wildcards. It must be cached for the build that is here, unless\n"
		   "a build-id or --path says that it is for another machine.",
	.example = "lookback probe query do_sys_openat2",
	.options = query_options,
	.run = run_query,
};

static const struct option script_options[] = {
	{CACHE_DIR_OPTION, SETTING(probes.cache_dir)},
	{PATH_OPTION},
	{"output", 'o', .value = "FILE", .type = &text_type, SETTING(output),
	 .help = "Write it here, not to standard output"},
	{FORCE_OPTION, SETTING(probes.force)},
	{0},
};

const struct command probe_script_command = {
	.name = "probe script",
	.summary = "Write a shell script that sets probes where there is only busybox",
	.operands = {.usage = "[BUILD-ID:]NAME[@BINARY]...", .least = 1, .most = SIZE_MAX},
	.details =
		"The script checks the build-ids first. It takes --force, --force=mismatch and\n--remove.",
	.example = "lookback probe script -o probes.sh do_sys_openat2",
	.options = script_options,
	.run = run_script,
};
