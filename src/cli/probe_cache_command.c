#include "fileio.h"
#include "probe_command.h"

#include <fts.h>

#define DEFINITIONS_MAX 1024

DEFINE_AUTO(FTS *, fts_close)

struct settings {
	struct probe_options probes;
	const char *debuginfo, *output;
	bool strings, verbose, json;
	VEC(struct probe_definition) definitions;
	struct probe_store store;
};

static void settings_clear(struct settings *settings)
{
	vec_clear(&settings->definitions);
	probe_store_close(&settings->store);
}

static int cache_one(const struct settings *settings, const char *name, bool is_brief,
		     struct error *err)
{
	AUTO_VALUE(binary_close) struct binary binary = {0};
	AUTO_VALUE(caching_clear)
	struct caching caching = {.binary = &binary,
				  .debuginfo = settings->debuginfo,
				  .definitions = settings->definitions.items,
				  .definition_count = settings->definitions.count,
				  .strings = settings->strings};
	int r = binary_open(name, &binary, err);
	if (r == 0 && settings->output && is_same_file(settings->output, binary.file_path))
		return fail(err, -EINVAL, "--output would replace %s", name);
	r = r < 0 ? r : cache_build(&caching, err);
	r = r < 0 ? r
		  : probe_store_add(&settings->store, &binary.build, (char *)caching.text.data,
				    err);
	if (r == 0 && settings->output)
		r = write_probe_lines(&caching, settings->output, err);
	if (r == 0)
		show_caching(&caching, settings->json, is_brief, settings->verbose);
	return r;
}

static int by_name(const FTSENT **left, const FTSENT **right)
{
	return strcmp((*left)->fts_name, (*right)->fts_name);
}

static int cache_modules(const struct settings *settings, char *folder)
{
	AUTO(fts_close)
	FTS *tree = fts_open((char *[]){folder, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR,
			     by_name);
	size_t cached = 0, failed = 0;
	struct error err;
	error_set(&err, "%s holds no kernel modules; name a program or a library by its file",
		  folder);
	for (const FTSENT *entry; tree && (entry = fts_read(tree));) {
		bool is_unread = entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR;
		if (!is_unread && (entry->fts_info != FTS_F || !is_module_path(entry->fts_name)))
			continue;
		int r = is_unread ? fail_code(&err, -entry->fts_errno, "cannot read %s",
					      entry->fts_path)
				  : cache_one(settings, entry->fts_path, !settings->verbose, &err);
		cached += r == 0;
		/* -ENOENT is no failure here, since most modules have no matching function. */
		if (r < 0 && r != -ENOENT)
			failed += (size_t)report(&err);
	}
	return failed ? EXIT_FAILURE : cached ? EXIT_SUCCESS : report(&err);
}

static int run(char **argv)
{
	AUTO_VALUE(settings_clear) struct settings settings = {0};
	struct arguments arguments = parse_arguments(&probe_cache_command, argv, &settings);
	settings.json = arguments.json;
	struct error err;
	for (size_t i = 1; i < GREATER(arguments.operand_count, 2); i++) {
		struct probe_definition definition;
		if (probe_definition_parse(arguments.operands[i] ?: DEFINITION_DEFAULT, &definition,
					   &err) < 0)
			usage_error(&probe_cache_command, "%s", err.message);
		if (!vec_push(&settings.definitions, definition) && fail_memory(&err))
			return report(&err);
	}
	char *name = arguments.operands[0];
	AUTO(closedir) DIR *folder = strcmp(name, RUNNING_KERNEL) == 0 ? NULL : opendir(name);
	if (folder && settings.output)
		usage_error(&probe_cache_command, "--output is for one build, and %s is a folder",
			    name);
	if (probe_store_open(settings.probes.cache_dir, true, &settings.store, &err) < 0)
		return report(&err);
	if (folder)
		return cache_modules(&settings, name);
	return cache_one(&settings, name, false, &err) < 0 ? report(&err) : EXIT_SUCCESS;
}

static const struct option options[] = {
	{CACHE_DIR_OPTION, SETTING(probes.cache_dir)},
	{"debuginfo", .value = "FILE|DIR", .type = &text_type, SETTING(debuginfo),
	 .help = "Where its debuginfo is, if not in the usual places"},
	{"strings", .type = &flag_type, SETTING(strings), .help = "Read each `char *` as a string"},
	{"output", 'o', .value = "FILE", .type = &text_type, SETTING(output),
	 .help = "Also write the lines for ftrace to this file,\nafter '# build-id: HEX'"},
	{"verbose", 'v', .type = &flag_type, SETTING(verbose),
	 .help = "List every function that is left out"},
	{"force", .value = "[=mismatch]", .type = &force_type, SETTING(probes.force),
	 .help = "Has no effect: it is using a probe that is checked"},
	{0},
};

const struct command probe_cache_command = {
	.name = "probe cache",
	.summary = "Work out functions' entries and arguments, and store them",
	.operands = {.usage = "BINARY [DEFINITION...]", .least = 1, .most = 1 + DEFINITIONS_MAX},
	.details =
		"BINARY is a program, a library, a vmlinux, a module, a folder of modules, or\n"
		"`kernel` for the running one. A DEFINITION is '[NAME=]PATTERN ARGUMENT...', by\n"
		"default '" DEFINITION_DEFAULT
		"'. An ARGUMENT is $params, $retval, or one such as\n"
		"path:string or file->f_flags. SDT markers are always added. It needs no root.",
	.example = "lookback probe cache vmlinux '* $params' 'vfs_read file->f_flags $retval'",
	.options = options,
	.run = run,
};
