/* `probe archive` and `probe import`, which take probes to another machine. */
#include "fileio.h"
#include "probe_command.h"

struct settings {
	struct probe_options probes;
	const char *output, *path;
};

static int pack(const struct settings *settings, const struct arguments *arguments,
		struct error *err)
{
	AUTO_VALUE(probe_store_close) struct probe_store store = {0};
	AUTO_VALUE(name_table_clear) struct name_table ids = {0};
	int r = probe_store_open(settings->probes.cache_dir, false, &store, err);
	if (r == 0 && !arguments->operand_count)
		r = choose_all_builds(&store, &ids, err);
	for (char **name = arguments->operands; r == 0 && *name; name++) {
		struct error note = {""};
		r = is_same_file(*name, settings->output)
			    ? fail(err, -EINVAL, "--output would replace %s", *name)
			    : choose_named_builds(&store, *name, &ids, &note, err);
		if (*note.message)
			say("note: %s", note.message);
	}
	AUTO_VALUE(bytes_clear) struct bytes archive = {0};
	uint64_t left_out = 0, bytes;
	for (size_t i = 0; r == 0 && i < ids.names.count; i++) {
		AUTO_VALUE(bytes_clear) struct bytes text = {0};
		struct build_id id;
		struct build build;
		if (!build_id_parse(ids.names.items[i], &id) ||
		    !probe_store_find(&store, &id, &build))
			return fail(err, -ENOENT, "the probes of %s have been removed meanwhile",
				    ids.names.items[i]);
		r = probe_store_read(&store, &build, &text, err);
		if (r == 0) {
			archive_add(&archive, &build, (char *)text.data, &left_out);
			show_build(&build, arguments->json);
		}
	}
	r = r < 0 ? r : archive_write(&archive, settings->output, &bytes, err);
	output_flush(&results);
	if (r == 0 && left_out)
		say("warning: %s damaged or foreign entries are left out",
		    count_text(left_out).text);
	if (r == 0)
		say("wrote %s (%s)", settings->output, size_text(bytes).text);
	return r;
}

static int run_archive(char **argv)
{
	struct settings settings = {0};
	struct arguments arguments = parse_arguments(&probe_archive_command, argv, &settings);
	if (!settings.output)
		usage_error(&probe_archive_command, "name the archive with -o FILE");
	struct error err;
	return pack(&settings, &arguments, &err) < 0 ? report(&err) : EXIT_SUCCESS;
}

static int run_import(char **argv)
{
	struct settings settings = {0};
	struct arguments arguments = parse_arguments(&probe_import_command, argv, &settings);
	AUTO_VALUE(probe_store_close) struct probe_store store = {0};
	AUTO_VALUE(archive_clear) struct archive archive = {0};
	struct error err;
	if (archive_read(arguments.operands[0], &archive, &err) < 0 ||
	    (settings.path && check_archive_hint(&archive, settings.path, &err) < 0) ||
	    probe_store_open(settings.probes.cache_dir, true, &store, &err) < 0)
		return report(&err);
	int status = EXIT_SUCCESS;
	vec_each(archived, &archive.builds) {
		struct build build;
		locate_archived(archived, settings.path, &build);
		if (probe_store_add(&store, &build, archived->probes, &err) < 0)
			status = report(&err);
		else
			show_build(&build, arguments.json);
	}
	return status;
}

static const struct option archive_options[] = {
	{"output", 'o', .value = "FILE", .type = &text_type, SETTING(output),
	 .help = "The archive to write"},
	{CACHE_DIR_OPTION, SETTING(probes.cache_dir)},
	{0},
};

const struct command probe_archive_command = {
	.name = "probe archive",
	.summary = "Pack cached probes into one file, without any debuginfo",
	.operands = {"[BINARY|BUILD-ID|SNAPSHOT|PERF.DATA]...", .most = SIZE_MAX},
	.details =
		"A recording stands for the builds that it has seen. With no operand, it packs all.",
	.example = "lookback probe archive -o kernel.lbp vmlinux",
	.options = archive_options,
	.run = run_archive,
};

static const struct option import_options[] = {
	{CACHE_DIR_OPTION, SETTING(probes.cache_dir)},
	{"path", .value = "FILE|DIR", .type = &text_type, SETTING(path),
	 .help = "Where a program is here, for perf's sake, if it is\nneither at its old path nor in PATH"},
	{0},
};

const struct command probe_import_command = {
	.name = "probe import",
	.summary = "Add an archive's probes to the cache",
	.operands = {.usage = "FILE", .least = 1, .most = 1},
	.details =
		"Probes go by build-id, so it does not matter to lookback where a binary is now.",
	.example = "sudo lookback probe import kernel.lbp",
	.options = import_options,
	.run = run_import,
};
