/* The options of `run` and `daemon`. A new one is a row of the table at the end. */
#include "idmap.h"
#include "recorder_settings.h"

#define DAY_NS (86400 * NS_PER_S)
#define INTERVAL_MIN_NS (10 * NS_PER_MS)
/* Half of what the kernel lets one argument of the shell have. */
#define HOOK_MAX_BYTES (64 * KIB)

static int set_rule(void *target, const char *value, struct error *err)
{
	return slow_rules_add(target, value, err);
}

static int set_span(void *target, const char *value, struct error *err)
{
	return function_spans_add(target, value, err);
}

static int set_events(void *target, const char *value, struct error *err)
{
	return event_requests_add(target, value, false, err);
}

static int set_filter(void *target, const char *value, struct error *err)
{
	return event_requests_filter(target, value, err);
}

static int set_triggers(void *target, const char *value, struct error *err)
{
	struct capture_config *config = target;
	struct event_requests *requests = &config->events;
	int r = event_requests_add(requests, value, true, err);
	size_t kept = requests->latest;
	for (size_t i = kept; i < requests->all.count; i++) {
		const char *name = requests->all.items[i].pattern;
		if (strcasecmp(name, "crash") == 0 ||
		    strcasecmp(name, event_name(EVENT_LATENCY + LATENCY_CRASH)) == 0)
			config->latency.on_crash = true;
		else
			requests->all.items[kept++] = requests->all.items[i];
	}
	requests->all.count = kept;
	return r;
}

static int set_boot(void *target, const char *value, struct error *err)
{
	bool is_auto = value && strcasecmp(value, "auto") == 0, is_on = false;
	if (!is_auto && flag_type.set(&is_on, value, NULL) < 0)
		return fail(err, -EINVAL, "'%.64s' is none of yes, no and auto", value);
	*(enum boot_choice *)target = is_auto ? BOOT_AUTO : is_on ? BOOT_YES : BOOT_NO;
	return 0;
}

static uint64_t hash_spans(const void *target)
{
	const struct function_spans *spans = target;
	uint64_t hash = 1;
	for (const struct function_span *span = spans->items; span < spans->items + spans->count;
	     span++)
		hash = hash_text(hash_text(hash_text(hash, span->name), span->function),
				 span->binary);
	return hash;
}

/* The hashes are added up, so that the order of the events makes no difference. */
static uint64_t hash_requests(const struct event_requests *requests, bool triggers)
{
	uint64_t sum = 0;
	vec_each(each, &requests->all) {
		uint64_t terms[] = {1, each->streams, each->with_stack, each->hz, each->period};
		uint64_t hash = hash_text(hash_words(terms, ARRAY_SIZE(terms)), each->pattern);
		sum += each->triggers == triggers
			       ? hash_bytes(hash, each->binary, each->binary_bytes)
			       : 0;
	}
	return sum;
}

static uint64_t hash_events(const void *target)
{
	return hash_requests(target, false);
}

static uint64_t hash_triggers(const void *target)
{
	return hash_requests(&((const struct capture_config *)target)->events, true);
}

static uint64_t hash_filters(const void *target)
{
	uint64_t hash = 1;
	vec_each(each, &((const struct event_requests *)target)->all)
		hash = each->filter ? hash_text(hash_text(hash, each->pattern), each->filter)
				    : hash;
	return hash;
}

static void reload_on_crash(void *running, const void *fresh)
{
	((struct capture_config *)running)->latency.on_crash =
		((const struct capture_config *)fresh)->latency.on_crash;
}

/* A recorder that started with neither samples nor triggers has no rings for users' stacks. */
static bool lacks_stacks(const struct recorder_settings *running)
{
	return !running->config.capture.sample_hz && !running->began_with_triggers;
}

static bool rules_need_restart(const struct recorder_settings *running,
			       const struct recorder_settings *fresh)
{
	unsigned changed =
		running->config.capture.latency.kinds ^ fresh->config.capture.latency.kinds;
	return changed & (running->kinds_of_first_rules | fresh->kinds_of_first_rules) ||
	       (fresh->kinds_of_first_rules && lacks_stacks(running));
}

static bool crash_needs_restart(const struct recorder_settings *running,
				const struct recorder_settings *fresh)
{
	return fresh->config.capture.latency.on_crash && lacks_stacks(running);
}

static void forget_scope(struct recorder_settings *settings, const char *value)
{
	(void)value;
	settings->all = false;
	settings->pids = (struct id_list){0};
	settings->config.capture.scope.cgroup = NULL;
	settings->config.capture.scope.container = NULL;
}

static void forget_refusals(struct recorder_settings *settings, const char *value)
{
	unsigned kinds = 0;
	kinds_type.set(&kinds, value, NULL);
	settings->kinds_refused &= ~kinds;
}

static void forget_kinds(struct recorder_settings *settings, const char *value)
{
	struct slow_rules *rules = &settings->config.capture.latency.rules;
	unsigned kinds = 0;
	kinds_type.set(&kinds, value, NULL);
	kinds |= kinds & KIND_BIT(LATENCY_REQUEST) ? KIND_BIT(LATENCY_LOOP) : 0;
	size_t kept = 0;
	for (size_t i = 0; i < rules->count; i++)
		if (!(kinds & KIND_BIT(rules->items[i].kind)))
			rules->items[kept++] = rules->items[i];
	rules->count = kept;
	settings->kinds_added &= ~kinds;
}

static const struct option_type rules_type = {.set = set_rule};
static const struct option_type spans_type = {.set = set_span, .hash = hash_spans};
static const struct option_type events_type = {.set = set_events, .hash = hash_events};
static const struct option_type filter_type = {.set = set_filter, .hash = hash_filters};
static const struct option_type triggers_type = {
	.set = set_triggers, .hash = hash_triggers, .reload_part = reload_on_crash};
static const struct option_type boot_type = {.set = set_boot};

#define AT(member) STORED_IN(struct recorder_settings, member)

const struct option recorder_options[] = {
	{"config", .value = "FILE", .type = &text_type, AT(config.path), .change = CHANGE_AT_RELOAD,
	 .is_command_line_only = true,
	 .help = "Read options from this file too (run: none; daemon:\n" CONFIG_VARIABLE
		 ", or " CONFIG_PATH_DEFAULT ")"},
	{"check", .type = &flag_type, AT(only_checks), .change = CHANGE_AT_START,
	 .is_command_line_only = true, .help = "Only check that file and the options"},
	{"user", .value = "USER", .type = &text_type, AT(user), .change = CHANGE_AT_START,
	 .is_command_line_only = true, .help = "For run: start the command as this user"},
	{"dir", .value = "DIR", .type = &text_type, AT(config.saver.dir),
	 .initial = RUN_DIR_DEFAULT, .daemon_initial = DAEMON_DIR_DEFAULT,
	 .change = CHANGE_AT_START,
	 .help = "Where snapshots go\n(run: ./" RUN_DIR_DEFAULT "; daemon: " DAEMON_DIR_DEFAULT
		 ")"},
	{"runtime-dir", .value = "DIR", .type = &text_type, AT(config.runtime_dir),
	 .change = CHANGE_AT_START,
	 .help = "Where the control socket is; also " RUNTIME_DIR_VARIABLE
		 "\n(run: a private folder; daemon: " RUNTIME_DIR_DEFAULT ")"},
	{"memory", .value = "SIZE", .type = &size_type, AT(config.capture.memory_bytes),
	 .least = 64 * KIB, .most = MEMORY_MAX_BYTES,
	 .help = "Memory for history, all CPUs together\n(6M for each CPU, at least 16M; twice that with -e)"},
	{"state-memory", .value = "SIZE", .type = &size_type, AT(config.capture.state_memory_bytes),
	 .least = STATE_MEMORY_MIN_BYTES, .most = STATE_MEMORY_MAX_BYTES,
	 .help = "Memory for task names and mappings\n(an eighth of --memory, at least 8M)"},
	{"pid", 'p', .value = "PID,...", .type = &ids_type, AT(pids), .override_file = forget_scope,
	 .help = "Take stacks and -e events of these processes and\ntheir descendants"},
	{"cgroup", .value = "PATH", .type = &text_type, AT(config.capture.scope.cgroup),
	 .override_file = forget_scope, .help = "The same for this cgroup and those below it"},
	{"container", .value = "NAME", .type = &text_type, AT(config.capture.scope.container),
	 .override_file = forget_scope,
	 .help = "The same for this container, pod or unit of systemd's,\nalso after it restarts"},
	{"all", 'a', .type = &flag_type, AT(all), .override_file = forget_scope,
	 .help = "The same for the whole machine"},
	{"frequency", 'F', .value = "HZ", .type = &rate_type, AT(config.capture.sample_hz),
	 .most = SAMPLE_HZ_MAX, .initial = "99", .help = "The CPU sampling rate; 0 for none"},
	{"event", 'e', .value = "EVENT[/TERMS/]", .type = &events_type, AT(config.capture.events),
	 .help = "Record this too: kmem:kmalloc, 'irq:*',\nfunction:vfs_read, cycles, probe:NAME[@BINARY].\nThe terms are snapshot (kept in memory), stream\n(also written out all the time) and stack"},
	{"filter", .value = "EXPR", .type = &filter_type, AT(config.capture.events),
	 .help = "For the -e or --on before it: 'bytes_req > 4096'"},
	{"boot", .value = "[=auto]", .type = &boot_type, AT(boot),
	 .help = "Take over the events captured during the boot; see\n`lookback boot`. With auto, only if there are any"},
	{"persist", .value = "DIR", .type = &text_type, AT(config.persist_dir),
	 .change = CHANGE_AT_START,
	 .help = "Keep the history here too, so that it outlives the\nkernel; the next start saves it"},
	{"persist-interval", .value = "TIME", .type = &duration_type, AT(config.mirror_interval_ns),
	 .least = INTERVAL_MIN_NS, .most = DAY_NS, .initial = "1s", .needs = "persist",
	 .change = CHANGE_AT_START, .help = "Mirror it there this often"},
	{"slow", .value = "KIND[:NAME]=TIME", .type = &rules_type, AT(config.capture.latency.rules),
	 .change = CHANGE_AT_RELOAD, .needs_restart = rules_need_restart,
	 .help = "Snapshot when it takes this long: runq=20ms,\nrequest:6379=50ms, request=auto, or none (run: the\nshipped rules). The kinds are",
	 .lists_kinds = true},
	{"on", .value = "EVENT|crash", .type = &triggers_type, AT(config.capture),
	 .needs_restart = crash_needs_restart,
	 .help = "Snapshot when this tracepoint or function fires,\nor a process dies of a fault or an abort"},
	{"span", .value = "NAME=FUNCTION@BINARY", .type = &spans_type,
	 AT(config.capture.latency.spans), .help = "Time a function of an unmodified program"},
	{CACHE_DIR_OPTION, AT(config.capture.probes.cache_dir), .change = CHANGE_AT_START},
	{FORCE_OPTION, AT(config.capture.probes.force), .change = CHANGE_AT_START},
	{"after", .value = "TIME", .type = &duration_type, AT(config.after_ns), .most = DAY_NS,
	 .initial = "0", .change = CHANGE_AT_RELOAD,
	 .help = "Keep recording this long after a trigger"},
	{"cooldown", .value = "TIME", .type = &duration_type,
	 AT(config.capture.latency.cooldown_ns), .most = DAY_NS, .initial = "5s",
	 .change = CHANGE_AT_RELOAD,
	 .help = "The least time between snapshots that one\nuser's processes trigger"},
	{"profile", .value = "KIND,...", .type = &kinds_type, AT(kinds_added),
	 .override_file = forget_refusals, .help = "Measure these too. Off by default are",
	 .lists_kinds = true, .unlisted_trait = KIND_IS_DEFAULT},
	{"no-profile", .value = "KIND,...", .type = &kinds_type, AT(kinds_refused),
	 .override_file = forget_kinds, .help = "Do not measure these"},
	/* Limits that are meant for another folder must not empty this one. */
	{KEEP_OPTION, AT(config.saver.rotation.keep), .initial = "50", .change = CHANGE_AT_RELOAD,
	 .waits_for = "dir", .help = "Keep this many snapshots, or 'unlimited'"},
	{KEEP_SIZE_OPTION, AT(config.saver.rotation.keep_bytes), .initial = "1G",
	 .change = CHANGE_AT_RELOAD, .waits_for = "dir",
	 .help = "Keep this much of them, or 'unlimited'"},
	{"keep-age", .value = "TIME", .type = &duration_type, AT(config.saver.rotation.keep_age_ns),
	 .least = 1, .may_be_unlimited = true, .advice = "for no limit, write 'unlimited'",
	 .initial = "unlimited", .change = CHANGE_AT_RELOAD, .waits_for = "dir",
	 .help = "Remove snapshots older than this"},
	{"hook", .value = "COMMAND", .type = &text_type, AT(config.saver.hook.command),
	 .most = HOOK_MAX_BYTES, .advice = "put it in a script", .change = CHANGE_AT_RELOAD,
	 .help = "Run this shell command for each snapshot,\nwith its path in LOOKBACK_SNAPSHOT"},
	{"stall-hook", .value = "COMMAND", .type = &text_type, AT(config.saver.hook.stall_command),
	 .most = HOOK_MAX_BYTES, .advice = "put it in a script", .change = CHANGE_AT_RELOAD,
	 .help = "Run this one for new stalls, which it reads from\nstandard input, each as a line of JSON"},
	{"hook-timeout", .value = "TIME", .type = &duration_type, AT(config.saver.hook.timeout_ns),
	 .least = 1, .most = DAY_NS, .initial = "30s", .change = CHANGE_AT_RELOAD,
	 .help = "Kill a hook after this long"},
	{"metrics", .value = "FILE", .type = &text_type, AT(config.metrics.path),
	 .change = CHANGE_AT_RELOAD, .help = "Keep Prometheus text here, for node_exporter"},
	{"metrics-interval", .value = "TIME", .type = &duration_type,
	 AT(config.metrics.interval_ns), .least = INTERVAL_MIN_NS, .most = DAY_NS, .initial = "10s",
	 .needs = "metrics", .change = CHANGE_AT_RELOAD, .help = "Write it this often"},
	{0},
};
_Static_assert(ARRAY_SIZE(recorder_options) <= RECORDER_OPTIONS_MAX, "raise the limit");
