#include "client.h"
#include "profile_screen.h"

#include <signal.h>

struct settings {
	const char *runtime_dir;
	struct profile_choice choice;
	uint64_t interval_ns;
	bool reset, once;
};

static int set_by(void *target, const char *value, struct error *err)
{
	*(bool *)target = strcasecmp(value, "process") == 0;
	return *(bool *)target || strcasecmp(value, "key") == 0
		       ? 0
		       : fail(err, -EINVAL, "'%.64s' is neither key nor process", value);
}

static int watch(const struct settings *settings)
{
	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGWINCH);
	struct timespec interval = {.tv_sec = (time_t)(settings->interval_ns / NS_PER_S),
				    .tv_nsec = (long)(settings->interval_ns % NS_PER_S)};
	for (bool interrupted = false; !interrupted && !results.error;) {
		AUTO(reader_free) struct reader *reader = NULL;
		struct error err;
		if (fetch_profiles(settings->runtime_dir, &reader, &err) < 0 ||
		    draw_profiles(reader, settings->choice, &err) < 0)
			return report(&err);
		/* Blocked only here, so that Ctrl-C also ends a wait for a recorder that hangs. */
		sigprocmask(SIG_BLOCK, &signals, NULL);
		interrupted = sigtimedwait(&signals, NULL, &interval) == SIGINT;
		sigprocmask(SIG_UNBLOCK, &signals, NULL);
	}
	return EXIT_SUCCESS;
}

static int reset(const char *runtime_dir, bool as_json)
{
	AUTO_VALUE(bytes_clear) struct bytes reply = {0};
	if (!ask_recorder(runtime_dir, "reset", NULL, &reply))
		return EXIT_FAILURE;
	if (as_json)
		output_raw(&results, "{\"reset\":true}\n");
	else
		say("the profiles start afresh");
	return EXIT_SUCCESS;
}

static int run(char **argv)
{
	struct settings settings = {.choice.with_bars = true};
	struct arguments arguments = parse_arguments(&top_command, argv, &settings);
	const char *path = arguments.operands[0];
	if (path && (settings.reset || settings.runtime_dir))
		usage_error(&top_command, "--%s is for a running recorder, not for a file",
			    settings.reset ? "reset" : "runtime-dir");
	if (settings.reset)
		return reset(settings.runtime_dir, arguments.json);
	if (!path && !arguments.json && !settings.once && isatty(results.fd))
		return watch(&settings);
	if (!settings.choice.rows)
		settings.choice.rows = arguments.json ? UINT64_MAX : PROFILE_ROWS_DEFAULT;
	AUTO(reader_free) struct reader *reader = path ? open_snapshot(path) : NULL;
	struct error err;
	if (!path && fetch_profiles(settings.runtime_dir, &reader, &err) < 0)
		return report(&err);
	if (!reader)
		return EXIT_FAILURE;
	AUTO_VALUE(initcalls_clear) struct initcalls initcalls = {0};
	if (!settings.choice.kinds && initcalls_find(reader, &initcalls, &err) < 0)
		return report(&err);
	settings.choice.initcalls = initcalls.all.count ? &initcalls : NULL;
	if (!(arguments.json ? show_profiles_json : show_profiles_text)(reader, &settings.choice))
		return report(&(struct error){"out of memory"});
	say_notices(reader_summary(reader));
	say_unread(reader);
	return EXIT_SUCCESS;
}

static const struct option_type by_type = {.set = set_by};
static const struct option options[] = {
	{RUNTIME_DIR_OPTION},
	{"kind", 'k', .value = "KIND,...", .type = &kinds_type, SETTING(choice.kinds),
	 .help = "Only some of the kinds, which are", .lists_kinds = true},
	{"by", .value = "key|process", .type = &by_type, SETTING(choice.by_process),
	 .help = "One row for each caller, device, handler or span;\nor for each process (key)"},
	{"rows", 'n', .value = "N", .type = &count_type, SETTING(choice.rows), .least = 1,
	 .help = "Show this many rows of each kind (10; all in JSON)"},
	{"stacks", .type = &flag_type, SETTING(choice.with_stacks),
	 .help = "Show the stack of each row's worst"},
	{"interval", .value = "TIME", .type = &seconds_type, SETTING(interval_ns),
	 .least = 100 * NS_PER_MS, .initial = "2s", .help = "On a terminal, refresh this often"},
	{"once", .type = &flag_type, SETTING(once), .help = "Do not refresh"},
	{"reset", .type = &flag_type, SETTING(reset),
	 .help = "Start the recorder's profiles afresh"},
	{0},
};

const struct command top_command = {
	.name = "top",
	.summary = "Show latency histograms and the worst offenders, live or from a snapshot",
	.operands = {"[FILE|DIR]", .most = 1},
	.details = "They cover all the time since the recorder started, or since --reset. In a\n"
		   "recording of a boot, it ranks the initcalls by time.",
	.example = "sudo lookback top --kind runq,io --stacks",
	.options = options,
	.run = run,
};
