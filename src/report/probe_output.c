#include "probe_output.h"

#include "fileio.h"

#define SKIPPED_SHOWN 3

static const struct probe_choice every_probe = {.event = {"*"}, .with_returns = true};

static void json_build(struct json *json, const struct build *build)
{
	json_string(json, "build_id", build_id_is_real(&build->id) ? build->id.text : NULL);
	json_string(json, "kind", build_kind_name(build_kind(build)));
	json_string(json, "path", build->path);
}

static void json_names(struct json *json, const char *key, const char *words)
{
	json_open(json, key, "[");
	for (struct fetched each; fetched_next(&words, &each);) {
		struct words name = each.name.length ? each.name : each.fetch;
		char text[PROBE_NAME_BYTES];
		snprintf(text, sizeof(text), "%.*s", (int)name.length, name.text);
		json_string(json, NULL, text);
	}
	json_close(json, "]");
}

static void json_probe(struct json *json, const struct probe *probe)
{
	json_string(json, "name", probe->name.text);
	json_string(json, "group", probe->group.text);
	json_string(json, "event", probe->event.text);
	json_string(json, "type",
		    probe->is_marker   ? "marker"
		    : probe->is_return ? "return"
				       : "entry");
	json_names(json, "arguments", probe->arguments);
	json_names(json, "unavailable", probe->absent);
}

void show_build(const struct build *build, bool is_json)
{
	if (!is_json) {
		output_line(&results, "%s %s", build->id.text, build->path);
		return;
	}
	struct json json = json_result();
	json_build(&json, build);
	json_close(&json, "}");
}

static void json_caching(const struct caching *caching)
{
	struct json json = json_result();
	json_build(&json, &caching->binary->build);
	json_text(&json, "debuginfo", caching->debuginfo_path);
	json_number(&json, "functions", caching->functions);
	json_number(&json, "without_dwarf", caching->without_dwarf);
	json_number(&json, "also_inlined", caching->also_inlined);
	json_number(&json, "markers", caching->markers);
	json_number(&json, "arguments", caching->arguments);
	json_number(&json, "unavailable", caching->absent);
	json_open(&json, "skipped", "[");
	vec_each(skipped, &caching->skipped) {
		json_open(&json, NULL, "{");
		json_string(&json, "function", skipped->function);
		json_string(&json, "reason", skipped->reason);
		json_close(&json, "}");
	}
	json_close(&json, "]");
	json_open(&json, "inlined", "[");
	vec_each(name, &caching->inlined)
		json_string(&json, NULL, *name);
	json_close(&json, "]");
	json_close(&json, "}");
}

static void rows_of_caching(const struct caching *caching, bool verbose)
{
	row("Binary", "%s", caching->binary->file_path);
	row("Build-id", "%s", build_id_shown(&caching->binary->build.id));
	row("Debuginfo", "%s", *caching->debuginfo_path ? caching->debuginfo_path : "none");
	row("Functions", "%s cached, %s skipped", count_text(caching->functions).text,
	    count_text(caching->skipped.count).text);
	if (caching->without_dwarf)
		row("", "%s have no DWARF, and so no arguments",
		    count_text(caching->without_dwarf).text);
	if (caching->also_inlined)
		row("", "%s are also inlined, and those calls make no event",
		    count_text(caching->also_inlined).text);
	if (caching->inlined.count)
		row("", "%s more are inlined everywhere, and cannot be probed",
		    count_text(caching->inlined.count).text);
	if (caching->markers)
		row("Markers", "%s", count_text(caching->markers).text);
	if (caching->arguments)
		row("Arguments", "%s, of which %s are unavailable",
		    count_text(caching->arguments).text, count_text(caching->absent).text);
	for (size_t i = 0; i < caching->skipped.count && (verbose || i < SKIPPED_SHOWN); i++)
		row("Skipped", "%s: %s", caching->skipped.items[i].function,
		    caching->skipped.items[i].reason);
	if (!verbose && caching->skipped.count > SKIPPED_SHOWN)
		row("", "--verbose lists them all");
	for (size_t i = 0; verbose && i < caching->inlined.count; i++)
		row("Inlined", "%s", caching->inlined.items[i]);
}

static void warn_of_caching(const struct caching *caching)
{
	output_flush(&results);
	if (!*caching->debuginfo_path && caching->functions)
		say("warning: %s, so only functions with a symbol are cached, without arguments; install its debug package, or pass --debuginfo",
		    caching->no_debuginfo.message);
	if (!build_id_is_real(&caching->binary->build.id))
		say("warning: %s has NO BUILD-ID, so using these probes will take --force; link it with --build-id",
		    caching->binary->file_path);
}

void show_caching(const struct caching *caching, bool is_json, bool is_brief, bool is_verbose)
{
	if (is_json)
		json_caching(caching);
	else if (is_brief)
		output_line(&results, "%-24s %7s cached, %zu skipped", caching->binary->module,
			    count_text(caching->functions).text, caching->skipped.count);
	else
		rows_of_caching(caching, is_verbose);
	warn_of_caching(caching);
}

int write_probe_lines(const struct caching *caching, const char *path, struct error *err)
{
	const struct build *build = &caching->binary->build;
	AUTO_VALUE(probe_set_clear) struct probe_set set = {0};
	AUTO_VALUE(bytes_clear) struct bytes text = {0};
	bytes_printf(&text, "# build-id: %s\n", build_id_shown(&build->id));
	int r = probe_set_select(&set, (char *)caching->text.data, &every_probe, err);
	if (r < 0)
		return r;
	struct line_path file = line_path_of(build->path);
	vec_each(probe, &set.all) {
		probe_write(probe, NULL, build_kind(build) == BUILD_USER ? file.text : NULL, &text);
		bytes_printf(&text, "\n");
	}
	r = text.failed ? -ENOMEM : replace_file(AT_FDCWD, path, text.data, text.size, 0666);
	return r < 0 ? fail_code(err, r, "cannot write %s", path) : 0;
}

/* Whether the build is the running kernel, a loaded module, or the file at its path. */
static bool is_here(const struct build *build, const char *module)
{
	enum build_kind kind = build_kind(build);
	AUTO_VALUE(binary_close) struct binary binary = {0};
	if (kind == BUILD_USER)
		binary_open(build->path, &binary, NULL);
	else
		binary.build.id = build_id_running(kind == BUILD_MODULE ? module : NULL);
	return strcmp(binary.build.id.text, build->id.text) == 0;
}

static int read_probes(const struct probe_store *store, const struct build *build,
		       struct probe_set *set, struct error *err)
{
	AUTO_VALUE(bytes_clear) struct bytes text = {0};
	int r = probe_store_read(store, build, &text, err);
	return r < 0 ? r : probe_set_select(set, (char *)text.data, &every_probe, err);
}

static void show_stored_build(struct json *json, const struct build *build,
			      const struct probe_set *set)
{
	uint64_t count = 0;
	vec_each(probe, &set->all)
		count += probe->is_first && strcmp(probe->name.text, probe->event.text) == 0;
	bool here = is_here(build, set->module);
	if (!json) {
		output_line(&results, "%-40s  %-6s %7s  %-4s  %s", build->id.text,
			    build_kind_name(build_kind(build)), count_text(count).text,
			    here ? "yes" : "no", build->path);
		return;
	}
	json_open(json, NULL, "{");
	json_build(json, build);
	json_number(json, "probes", count);
	json_bool(json, "here", here);
	json_close(json, "}");
}

int show_builds(const struct probe_store *store, struct json *json, struct error *err)
{
	AUTO_VALUE(stored_builds_clear) stored_builds all = {0};
	if (!probe_store_list(store, &all))
		return fail_memory(err);
	if (json)
		json_open(json, NULL, "[");
	else if (all.count)
		output_line(&results, "%-40s  %-6s %7s  %-4s  %s", "BUILD-ID", "KIND", "PROBES",
			    "HERE", "PATH");
	else
		say("%s has no probes; use `lookback probe cache` or `import`", store->path);
	size_t unread = 0;
	vec_each(stored, &all) {
		struct build build = stored_build_whole(stored);
		AUTO_VALUE(probe_set_clear) struct probe_set set = {0};
		if (read_probes(store, &build, &set, err) == 0) {
			show_stored_build(json, &build, &set);
			continue;
		}
		output_flush(&results);
		say("%s", err->message);
		unread++;
	}
	if (json)
		json_close(json, "]");
	return unread ? fail(err, -EBADMSG, "%s could not be read",
			     counted_text(unread, "build").text)
		      : 0;
}

static void show_probe(const struct probe *probe)
{
	AUTO_VALUE(bytes_clear) struct bytes line = {0};
	bytes_printf(&line, "%s:%s", probe->group.text, probe->event.text);
	const char *rest = probe->arguments;
	for (struct fetched each; fetched_next(&rest, &each);)
		bytes_printf(&line, " %.*s:%.*s", (int)each.name.length, each.name.text,
			     (int)each.type.length, each.type.text);
	if (!line.failed)
		output_line(&results, "%s%s%s%s", (char *)line.data,
			    *probe->absent ? " (unavailable:" : "", probe->absent,
			    *probe->absent ? ")" : "");
}

int show_probes(const struct probe_store *store, const struct build *build, struct json *json,
		struct error *err)
{
	AUTO_VALUE(probe_set_clear) struct probe_set set = {0};
	int r = read_probes(store, build, &set, err);
	if (r < 0)
		return r;
	if (json)
		json_open(json, NULL, "[");
	vec_each(probe, &set.all) {
		if (probe->is_first && json) {
			json_open(json, NULL, "{");
			json_probe(json, probe);
			json_close(json, "}");
		} else if (probe->is_first) {
			show_probe(probe);
		}
	}
	if (json)
		json_close(json, "]");
	return 0;
}

int show_probe_lines(const struct resolved *resolved, const char *path, struct json *json,
		     struct error *err)
{
	if (path && strcmp(line_path_of(path).text, path) != 0)
		return fail(
			err, -EINVAL,
			"ftrace cannot take a path with a space or a #, as in %s; give a link with --path, or use `lookback probe add` or `script`",
			path);
	vec_each(probe, &resolved->set.all) {
		AUTO_VALUE(bytes_clear) struct bytes line = {0};
		probe_write(probe, NULL, path, &line);
		if (line.failed)
			return fail_memory(err);
		if (!json) {
			print_path((char *)line.data);
			continue;
		}
		json_open(json, NULL, "{");
		json_build(json, &resolved->build);
		json_probe(json, probe);
		json_string(json, "line", (char *)line.data);
		json_close(json, "}");
	}
	return 0;
}
