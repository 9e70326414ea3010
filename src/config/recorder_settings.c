#include "recorder_settings.h"
#include "boot_buffer.h"

const struct option *recorder_option(const char *name)
{
	for (const struct option *option = recorder_options; option->name; option++)
		if (strcmp(option->name, name) == 0 ||
		    (option->letter && *name == (option->letter | ' ') && !name[1]))
			return option;
	return NULL;
}

static int fail_unknown_key(const char *key, struct error *err)
{
	struct suggestion suggestion = {.typed = key};
	for (const struct option *option = recorder_options; option->name; option++)
		if (!option->is_command_line_only)
			suggestion_consider(&suggestion, option->name);
	if (suggestion.best)
		return fail(err, -EINVAL, "unknown key '%.64s'; did you mean '%s'?", key,
			    suggestion.best);
	return fail(err, -EINVAL,
		    "unknown key '%.64s'; the keys are the options of `lookback daemon --help`",
		    key);
}

static int take_entry(struct recorder_settings *settings, const struct config_entry *entry,
		      struct error *err)
{
	const struct option *option = recorder_option(entry->key);
	if (!option)
		return fail_unknown_key(entry->key, err);
	if (option->is_command_line_only)
		return fail(err, -EINVAL, "--%s is for the command line only", entry->key);
	const char *placeholder = option->value ?: "[", *value = entry->value ?: "";
	if (*placeholder != '[' && !*value)
		return fail(err, -EINVAL, "%s needs a value: %s", entry->key, placeholder);
	if (*value == '~' && (strcmp(placeholder, "DIR") == 0 || strcmp(placeholder, "FILE") == 0))
		return fail(err, -EINVAL,
			    "%s: only a shell knows what ~ means; write the whole path",
			    entry->key);
	settings->is_given[option - recorder_options] = true;
	int r = option_set(option, entry->value, settings, err);
	return r < 0 ? fail(err, r, "%s: %s", entry->key, err->message) : 0;
}

static int take_file(struct recorder_settings *settings, size_t entry_count, struct error *err)
{
	const char *path = settings->config.path;
	if (path && *path && config_file_read(path, &settings->file, err) < 0)
		return -EINVAL;
	vec_each(entry, &settings->file.entries)
		if ((size_t)(entry - settings->file.entries.items) < entry_count &&
		    take_entry(settings, entry, err) < 0)
			return fail(err, -EINVAL, "%s:%u: %s", path, entry->line, err->message);
	/* A --filter on the command line must not bind to the file's last event. */
	struct event_requests *events = &settings->config.capture.events;
	events->latest = events->all.count;
	return 0;
}

static int take_command_line(struct recorder_settings *settings, const given_options *given,
			     struct error *err)
{
	vec_each(each, given)
		if (each->option->override_file)
			each->option->override_file(settings, each->value);
	vec_each(each, given) {
		settings->is_given[each->option - recorder_options] = true;
		if (option_set(each->option, each->value, settings, err) < 0)
			return fail(err, -EINVAL, "--%s: %s", each->option->name, err->message);
	}
	return 0;
}

/* The kind of each threshold and timed function is measured, as if --profile had named it. */
static int choose_kinds(struct recorder_settings *settings, struct error *err)
{
	struct latency_config *latency = &settings->config.capture.latency;
	for (size_t i = 0; i < latency->rules.count; i++)
		settings->kinds_of_first_rules |= KIND_BIT(latency->rules.items[i].kind);
	settings->began_with_triggers = latency->rules.count || latency->on_crash;
	latency->kinds_asked = settings->kinds_added | settings->kinds_of_first_rules |
			       (latency->spans.count ? KIND_BIT(LATENCY_SPAN) : 0);
	unsigned both = latency->kinds_asked & settings->kinds_refused;
	if (both)
		return fail(err, -EINVAL,
			    "--no-profile %s contradicts another option, which needs it",
			    kind_facts((enum latency_kind)__builtin_ctz(both))->name);
	latency->kinds =
		(kinds_with(KIND_IS_DEFAULT) | latency->kinds_asked) & ~settings->kinds_refused;
	if (!(latency->kinds & KIND_BIT(LATENCY_REQUEST)))
		latency->kinds &= ~KIND_BIT(LATENCY_LOOP);
	return 0;
}

/* They ask for no kind, so one that the user or the machine has ruled out is passed over. */
static void add_shipped_rules(struct recorder_settings *settings)
{
	/* A test holds these to packaging/lookback.conf. */
	static const char *const rules[] = {"request=auto",  "loop=auto", "runq=100ms",
					    "blocked=500ms", "io=250ms",  "lock=200ms",
					    "reclaim=200ms", "irq=50ms",  "span=1s"};
	struct latency_config *latency = &settings->config.capture.latency;
	for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
		if (slow_rules_add(&latency->rules, rules[i], NULL) == 0 &&
		    !(latency->kinds &
		      KIND_BIT(latency->rules.items[latency->rules.count - 1].kind)))
			latency->rules.count--;
	settings->began_with_triggers = true;
}

static int choose_scope(struct recorder_settings *settings, struct error *err)
{
	struct capture_config *capture = &settings->config.capture;
	struct scope_request *scope = &capture->scope;
	const char *narrowed_by = scope->cgroup		 ? "cgroup"
				  : scope->container	 ? "container"
				  : settings->pids.count ? "pid"
							 : NULL;
	if (settings->all && narrowed_by)
		return fail(err, -EINVAL, "--all contradicts --%s", narrowed_by);
	if (settings->boot == BOOT_YES && narrowed_by)
		return fail(err, -EINVAL,
			    "--boot records the whole machine, which contradicts --%s",
			    narrowed_by);
	capture->takes_boot = settings->boot == BOOT_YES || (settings->boot == BOOT_AUTO &&
							     !narrowed_by && boot_buffer_is_ours());
	/* Settings that mean the same must compare equal, and a daemon needs no --all. */
	settings->boot = capture->takes_boot ? BOOT_YES : BOOT_NO;
	settings->all = !settings->config.pins_rings && (settings->all || capture->takes_boot);
	_Static_assert(ID_LIST_MAX <= SCOPE_PIDS_MAX, "every --pid must fit the scope");
	scope->pid_count = settings->pids.count;
	memcpy(scope->pids, settings->pids.ids, sizeof(settings->pids.ids));
	return 0;
}

const char *runtime_dir_chosen(const char *option)
{
	const char *chosen = option ? option : getenv(RUNTIME_DIR_VARIABLE);
	return chosen && *chosen ? chosen : NULL;
}

/* Works out what depends on several options, or on the environment. */
static int settle(struct recorder_settings *settings, struct error *err)
{
	struct recorder_config *config = &settings->config;
	for (const struct option *option = recorder_options; option->name; option++)
		if (option->needs && settings->is_given[option - recorder_options] &&
		    !settings->is_given[recorder_option(option->needs) - recorder_options])
			return fail(err, -EINVAL, "--%s needs --%s", option->name, option->needs);
	/* A private folder in the environment belongs to an outer `run`, which is using it. */
	const char *chosen = runtime_dir_chosen(config->runtime_dir);
	if (chosen && !strstr(chosen, "/" PRIVATE_DIR_PREFIX))
		config->runtime_dir = chosen;
	if (!config->runtime_dir && config->pins_rings)
		config->runtime_dir = RUNTIME_DIR_DEFAULT;
	int r = choose_kinds(settings, err);
	if (!config->pins_rings && !settings->is_given[recorder_option("slow") - recorder_options])
		add_shipped_rules(settings);
	r = r < 0 ? r : choose_scope(settings, err);
	config->capture.settings_hash = recorder_settings_ring_hash(settings);
	return r;
}

int recorder_settings_make_part(struct recorder_settings *settings, const given_options *given,
				bool is_daemon, size_t entry_count, struct error *err)
{
	*settings = (struct recorder_settings){
		.config.capture.latency.spans.cache = &settings->config.capture.probes,
		.given = given,
		.config.pins_rings = is_daemon,
		.config.path = is_daemon ? config_path_default() : NULL,
	};
	options_set_defaults(recorder_options, is_daemon, settings);
	vec_each(each, given)
		if (each->option == recorder_option("config"))
			settings->config.path = each->value;
	if (take_file(settings, entry_count, err) < 0 ||
	    take_command_line(settings, given, err) < 0)
		return -EINVAL;
	int r = settle(settings, err);
	return r < 0 && settings->file.entries.count
		       ? fail(err, r, "%s: %s", settings->config.path, err->message)
		       : r;
}

int recorder_settings_make(struct recorder_settings *settings, const given_options *given,
			   bool is_daemon, struct error *err)
{
	return recorder_settings_make_part(settings, given, is_daemon, SIZE_MAX, err);
}

void recorder_settings_clear(struct recorder_settings *settings)
{
	vec_clear(&settings->config.capture.events.all);
	config_file_clear(&settings->file);
}
