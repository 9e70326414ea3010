#include "recording.h"

#include "clocks.h"
#include "pairs.h"
#include "reports.h"
#include "runtime_dir.h"

#include <signal.h>
#include <stdio.h>

#define PATIENCE_NS (2 * NS_PER_S)
#define HOOK_TIMEOUT_DEFAULT_NS (30 * NS_PER_S)
#define HOOK_TIMEOUT_MAX_NS (86400 * NS_PER_S)

typedef int (*quantity_parser)(const char *text, uint64_t *ret, struct error *err);

static int set_limit(quantity_parser parse, uint64_t *target, const char *value, struct error *err)
{
	if (strcasecmp(value, "unlimited") == 0) {
		*target = NO_LIMIT;
		return 0;
	}
	int r = parse(value, target, err);
	if (r == 0 && !*target)
		return fail(err, -EINVAL, "0 would keep nothing; for no limit, write 'unlimited'");
	return r;
}

static int set_keep(void *target, const char *value, struct error *err)
{
	return set_limit(parse_count, target, value, err);
}

static int set_keep_size(void *target, const char *value, struct error *err)
{
	int r = set_limit(parse_size, target, value, err);
	/* A forgotten unit must not wipe out the stored snapshots. */
	if (r == 0 && *(uint64_t *)target < 4 * KIB)
		return fail(err, -ERANGE, "%s is less than any snapshot; is the unit missing?",
			    size_text(*(uint64_t *)target).text);
	return r;
}

static int set_keep_age(void *target, const char *value, struct error *err)
{
	return set_limit(parse_duration, target, value, err);
}

static int set_size_within(uint64_t *target, const char *value, uint64_t least, uint64_t most,
			   struct error *err)
{
	int r = parse_size(value, target, err);
	if (r == 0 && (*target < least || *target > most))
		return fail(err, -ERANGE, "%s is not between %s and %s", size_text(*target).text,
			    size_text(least).text, size_text(most).text);
	return r;
}

static int set_memory(void *target, const char *value, struct error *err)
{
	return set_size_within(target, value, 32 * KIB, MEMORY_MAX_BYTES, err);
}

static int set_state_memory(void *target, const char *value, struct error *err)
{
	return set_size_within(target, value, STATE_MEMORY_MIN_BYTES, STATE_MEMORY_MAX_BYTES, err);
}

static int set_rate(void *target, const char *value, struct error *err)
{
	int r = parse_rate(value, target, err);
	if (r == 0 && *(uint64_t *)target > SAMPLE_HZ_MAX)
		return fail(err, -ERANGE, "the highest rate is %d", SAMPLE_HZ_MAX);
	return r;
}

static int set_duration(void *target, const char *value, struct error *err)
{
	return parse_duration(value, target, err);
}

static int set_hook_timeout(void *target, const char *value, struct error *err)
{
	int r = parse_duration(value, target, err);
	if (r == 0 && (!*(uint64_t *)target || *(uint64_t *)target > HOOK_TIMEOUT_MAX_NS))
		return fail(err, -ERANGE, "it must be more than 0 and at most a day");
	return r;
}

#define AT(member) offsetof(struct recording, member)

const struct option recording_options[] = {
	{"dir", 0, "DIR",
	 "Where snapshots go\n(run: ./" RUN_DIR_DEFAULT "; daemon: " DAEMON_DIR_DEFAULT ")",
	 set_text, AT(config.saver.dir)},
	{"runtime-dir", 0, "DIR",
	 "Where the control socket is; also " RUNTIME_DIR_VARIABLE
	 "\n(run: a private folder; daemon: " RUNTIME_DIR_DEFAULT ")",
	 set_text, AT(config.runtime_dir)},
	{"memory", 0, "SIZE",
	 "Memory for history, all CPUs together\n(4M for each CPU, at least 16M)", set_memory,
	 AT(config.capture.memory_bytes)},
	{"state-memory", 0, "SIZE",
	 "Memory for task names and mappings\n(an eighth of --memory, at least 8M)",
	 set_state_memory, AT(config.capture.state_memory_bytes)},
	{"pid", 'p', "PID,...", "Take stacks of these processes and their descendants", set_ids,
	 AT(pids)},
	{"cgroup", 0, "PATH", "Take stacks of this cgroup and those below it", set_text,
	 AT(config.capture.scope.cgroup)},
	{"all", 'a', NULL, "Take stacks of the whole machine", set_flag, AT(all)},
	{"frequency", 'F', "HZ", "The CPU sampling rate; 0 for none (99)", set_rate,
	 AT(config.capture.sample_hz)},
	{"cooldown", 0, "TIME",
	 "The least time between snapshots that one\nuser's programs trigger (5s)", set_duration,
	 AT(config.cooldown_ns)},
	{"keep", 0, "N", "Keep this many snapshots, or 'unlimited' (50)", set_keep,
	 AT(config.saver.rotation.keep)},
	{"keep-size", 0, "SIZE", "Keep this much of them, or 'unlimited' (1G)", set_keep_size,
	 AT(config.saver.rotation.keep_bytes)},
	{"keep-age", 0, "TIME", "Remove snapshots older than this (unlimited)", set_keep_age,
	 AT(config.saver.rotation.keep_age_ns)},
	{"hook", 0, "COMMAND",
	 "Run this shell command for each snapshot,\nwith its path in LOOKBACK_SNAPSHOT", set_text,
	 AT(config.saver.hook.command)},
	{"hook-timeout", 0, "TIME", "Kill a hook after this long (30s)", set_hook_timeout,
	 AT(config.saver.hook.timeout_ns)},
	{0},
};

static void on_warning(void *context, const char *message)
{
	(void)context;
	say("warning: %s", message);
}

static void on_notice(void *context, unsigned features, const char *message)
{
	(void)features;
	on_warning(context, message);
}

static void on_saved(void *context, const struct bytes *result)
{
	const struct recording *recording = context;
	if (recording->json) {
		results.error = 0;
		json_saved(result);
		if (output_flush(&results) == 0)
			return;
	}
	say("saved %s (%s; %s events, %s)", pairs_text(result, "path"),
	    pairs_text(result, "reason"), count_text(pairs_number(result, "events")).text,
	    size_text(pairs_number(result, "bytes")).text);
}

struct arguments recording_parse(struct recording *recording, const struct command *command,
				 char **argv, const char *default_dir)
{
	*recording = (struct recording){
		.config.capture = {.sample_hz = SAMPLE_HZ_DEFAULT, .notify = on_notice},
		.config.saver = {default_dir,
				 ROTATION_DEFAULT,
				 {NULL, HOOK_TIMEOUT_DEFAULT_NS},
				 on_saved,
				 on_warning,
				 recording},
		.config.cooldown_ns = COOLDOWN_DEFAULT_NS,
		.signal_fd = -1,
	};
	struct arguments arguments = parse_arguments(command, argv, recording);
	struct scope_request *scope = &recording->config.capture.scope;
	if (recording->all && (recording->pids.count || scope->cgroup))
		usage_error(command, "--all contradicts --%s", scope->cgroup ? "cgroup" : "pid");
	_Static_assert(ID_LIST_MAX <= SCOPE_PIDS_MAX, "every --pid must fit the scope");
	scope->pid_count = recording->pids.count;
	memcpy(scope->pids, recording->pids.ids, sizeof(recording->pids.ids));
	/* Inherited from an outer `run`, whose folder is taken. */
	const char *chosen = runtime_dir_chosen(recording->config.runtime_dir);
	if (chosen && !runtime_dir_is_private(chosen))
		recording->config.runtime_dir = chosen;
	recording->json = arguments.json;
	return arguments;
}

static sigset_t handled_signals(const struct recording *recording)
{
	static const int own[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
				  SIGUSR2, SIGALRM, SIGCHLD, SIGPIPE, SIGXFSZ};
	/* Job control acts on the whole group, and a fault is our own. */
	static const int never[] = {SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT,
				    SIGSEGV, SIGBUS,  SIGFPE,  SIGILL};
	sigset_t set;
	(recording->forwards_signals ? sigfillset : sigemptyset)(&set);
	for (size_t i = 0; i < ARRAY_SIZE(own); i++)
		sigaddset(&set, own[i]);
	for (size_t i = 0; i < ARRAY_SIZE(never); i++)
		sigdelset(&set, never[i]);
	return set;
}

void recording_block_signals(const struct recording *recording)
{
	sigset_t set = handled_signals(recording);
	sigprocmask(SIG_BLOCK, &set, NULL);
	/* If our parent had it ignored, the kernel would reap our children before we could. */
	signal(SIGCHLD, SIG_DFL);
}

struct short_text signal_name(int signal_number)
{
	struct short_text name;
	const char *abbreviation = sigabbrev_np(signal_number);
	if (abbreviation)
		snprintf(name.text, sizeof(name.text), "SIG%s", abbreviation);
	else
		snprintf(name.text, sizeof(name.text), "signal %d", signal_number);
	return name;
}

static void on_signals(void *context)
{
	struct recording *recording = context;
	struct signalfd_siginfo signal;
	/* A write of ours that fails raises a signal under our own pid. */
	if (read(recording->signal_fd, &signal, sizeof(signal)) != sizeof(signal) ||
	    signal.ssi_pid == (uint32_t)getpid())
		return;
	if (signal.ssi_signo != SIGUSR2)
		recording->on_signal(recording->context, &signal);
	else if (recording->recorder)
		recorder_save(recording->recorder, "signal", "SIGUSR2");
}

int recording_start(struct recording *recording, struct error *err)
{
	sigset_t set = handled_signals(recording);
	recording->signal_fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
	if (recording->signal_fd < 0)
		return fail_errno(err, "cannot receive signals");
	int r = relay_start(&recording->message_relay, &messages, err);
	if (r == 0 && recording->json)
		r = relay_start(&recording->result_relay, &results, err);
	if (r == 0)
		r = loop_new(&recording->loop, err);
	if (r == 0)
		r = loop_watch(recording->loop, recording->signal_fd, on_signals, recording, err);
	if (r == 0)
		r = recorder_start(&recording->config, recording->loop, &recording->recorder, err);
	return r;
}

void recording_step(struct recording *recording, uint64_t deadline_ns)
{
	loop_step(recording->loop, deadline_ns);
	if (!recording->recorder)
		return;
	enum recorder_phase phase = recorder_advance(recording->recorder);
	if (phase == RECORDER_STOPPED || phase == RECORDER_STOPPED_UNSAVED) {
		recording->unsaved = phase == RECORDER_STOPPED_UNSAVED;
		recorder_free(TAKE(recording->recorder));
	}
}

void recording_interrupt(struct recording *recording, int signal_number)
{
	if (!recording->recorder)
		return;
	recorder_stop(recording->recorder, "signal", signal_name(signal_number).text);
	/* Not sooner: `timeout` and others send their signal twice, to us and to our group. */
	uint64_t now_ns = monotonic_ns();
	if (!recording->interrupted_ns) {
		recording->interrupted_ns = now_ns;
	} else if (now_ns - recording->interrupted_ns > PATIENCE_NS) {
		say("warning: not waiting any longer for snapshots and hooks");
		recording->unsaved = true;
		recorder_free(TAKE(recording->recorder));
	}
}

void recording_clear(struct recording *recording)
{
	recorder_free(TAKE(recording->recorder));
	loop_free(TAKE(recording->loop));
	close_fd(&recording->signal_fd);
	relay_stop(&recording->result_relay);
	relay_stop(&recording->message_relay);
}
