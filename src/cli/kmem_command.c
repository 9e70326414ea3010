#include "kmem_output.h"
#include "moment.h"

#define ROWS_DEFAULT 15

struct settings {
	struct kmem_choice choice;
	struct moment from, to;
};

static int set_order(void *target, const char *value, struct error *err)
{
	static const char *const names[KMEM_ORDER_END] = {"granted", "allocations", "waste",
							  "remote",  "peak",	    "live"};
	enum kmem_order *order = target;
	for (*order = 0; *order < KMEM_ORDER_END; ++*order)
		if (strcasecmp(value, names[*order]) == 0)
			return 0;
	return fail(err, -EINVAL,
		    "'%.64s' is none of granted, allocations, waste, remote, peak and live", value);
}

static int set_by(void *target, const char *value, struct error *err)
{
	struct kmem_choice *choice = target;
	choice->with_sites = strcasecmp(value, "site") == 0;
	choice->with_caches = strcasecmp(value, "cache") == 0;
	return choice->with_sites || choice->with_caches
		       ? 0
		       : fail(err, -EINVAL, "'%.64s' is neither site nor cache", value);
}

static int run(char **argv)
{
	struct settings settings = {.choice = {.with_sites = true, .with_caches = true}};
	struct arguments arguments = parse_arguments(&kmem_command, argv, &settings);
	const char *path = arguments.operands[0];
	AUTO(reader_free) struct reader *reader = open_snapshot(path);
	if (!reader)
		return EXIT_FAILURE;
	struct kmem_choice *choice = &settings.choice;
	int status = moments_resolve(&settings.from, &settings.to, reader, &choice->from_ns,
				     &choice->to_ns);
	if (status)
		return status;
	AUTO_VALUE(kmem_report_clear) struct kmem_report found = {0};
	struct error err;
	if (kmem_analyze(reader, choice->from_ns, choice->to_ns, &found, &err) < 0) {
		error_set(&err, "%s: %s", path, err.message);
		return report(&err);
	}
	choice->rows = choice->rows ?: arguments.json ? UINT64_MAX : ROWS_DEFAULT;
	show_kmem(&found, reader, *choice, path, arguments.json);
	say_unread(reader);
	return EXIT_SUCCESS;
}

static const struct option_type order_type = {.set = set_order};
static const struct option_type by_type = {.set = set_by};
static const struct option options[] = {
	{"by", .value = "site|cache", .type = &by_type, SETTING(choice),
	 .help = "Only these tables (both)"},
	{"sort", .value = "KEY", .type = &order_type, SETTING(choice.order),
	 .help = "granted, allocations, waste, remote, peak or live\n(granted)"},
	{"rows", 'n', .value = "N", .type = &count_type, SETTING(choice.rows), .least = 1,
	 .help = "Show this many rows of each table (15; all in JSON)"},
	{FROM_OPTION, SETTING(from)},
	{TO_OPTION, SETTING(to)},
	{0},
};

const struct command kmem_command = {
	.name = "kmem",
	.summary = "Add up the kernel's allocations by call site and by cache",
	.operands = {.usage = "FILE|DIR", .least = 1, .most = 1},
	.details =
		"For a recording made with -e 'kmem:*', or of a boot. LIVE is what was allocated\n"
		"in it and not freed by its end, so --sort live puts leaks first.",
	.example = "sudo lookback kmem --sort live lookback.out",
	.options = options,
	.run = run,
};
