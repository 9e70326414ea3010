#include "probe_command.h"

static int run(char **argv)
{
	struct probe_options settings = {0};
	struct arguments arguments = parse_arguments(&probe_list_command, argv, &settings);
	AUTO_VALUE(probe_store_close) struct probe_store store = {0};
	struct error err;
	if (probe_store_open(settings.cache_dir, false, &store, &err) < 0)
		return report(&err);
	struct json *json = arguments.json ? &(struct json){.out = &results} : NULL;
	const char *name = arguments.operands[0];
	struct build build;
	int r = name ? find_named_build(&store, name, &build, &err)
		     : show_builds(&store, json, &err);
	if (r == 0 && name)
		r = show_probes(&store, &build, json, &err);
	return r < 0 ? report(&err) : EXIT_SUCCESS;
}

static const struct option options[] = {
	{CACHE_DIR_OPTION, STORED_IN(struct probe_options, cache_dir)}, {0}};

const struct command probe_list_command = {
	.name = "probe list",
	.summary = "List the cached builds, or the probes of one",
	.operands = {"[BINARY|BUILD-ID]", .most = 1},
	.details = "HERE says whether a build is running, loaded, or at its path on this machine.",
	.example = "lookback probe list kernel",
	.options = options,
	.run = run,
};
