#include "recorder_process.h"

#include "clocks.h"
#include "metrics.h"
#include "settings_check.h"
#include "stall_row.h"
#include "status_output.h"
#include "streamer.h"

#include <signal.h>
#include <stdio.h>

#define REPEAT_MIN_NS (2 * NS_PER_S)

static void on_notice(void *context, unsigned features, const char *message)
{
	(void)context;
	(void)features;
	say("warning: %s", message);
}

static void on_saved(void *context, const struct bytes *result)
{
	const struct recorder_process *process = context;
	if (process->on_saved)
		process->on_saved(process->context, pairs_text(result, "path"),
				  pairs_text(result, "trigger"));
	if (process->json) {
		results.error = 0;
		json_saved(result);
		if (output_flush(&results) == 0)
			return;
	}
	say("saved %s (%s; %s events, %s)", pairs_text(result, "path"),
	    pairs_text(result, "reason"), count_text(pairs_number(result, "events")).text,
	    size_text(pairs_number(result, "bytes")).text);
	if (pairs_text(result, "slab_objects_before"))
		say(SLABS_BEFORE_TEXT,
		    count_text(pairs_number(result, "slab_objects_before")).text);
}

/* `run` gives its verdicts at the end, where they are not mixed with its command's output. */
static void on_verdict(void *context, const struct stall_row *row)
{
	const struct recorder_process *process = context;
	if (!process->on_saved)
		say("%s Next: %s", row->verdict, row->advice);
}

static void on_streamed(void *context, const char *dir, const struct stream_figures *figures)
{
	const struct recorder_process *process = context;
	if (figures->lost_at_end)
		say("warning: %s events are missing from the segments, %s of them from the end",
		    count_text(figures->lost).text, count_text(figures->lost_at_end).text);
	else if (figures->lost)
		say("warning: %s events are missing from the segments; `lookback print` marks where",
		    count_text(figures->lost).text);
	if (!process->json) {
		say("streamed %s events to %s (%s, %s)", count_text(figures->events).text, dir,
		    counted_text(figures->segments, "segment").text,
		    size_text(figures->bytes).text);
		return;
	}
	struct json json = json_result();
	json_string(&json, "type", "stream");
	json_string(&json, "dir", dir);
	json_number(&json, "events", figures->events);
	json_number(&json, "lost", figures->lost);
	json_number(&json, "segments", figures->segments);
	json_number(&json, "bytes", figures->bytes);
	json_close(&json, "}");
	output_flush(&results);
}

static int reload(void *context, struct error *restart_keys, struct error *err)
{
	struct recorder_process *process = context;
	AUTO_VALUE(recorder_settings_clear) struct recorder_settings fresh;
	struct error keys;
	int r = recorder_settings_make(&fresh, &process->given, process->settings.config.pins_rings,
				       err);
	if (r == 0 && !fresh.config.path)
		r = fail(err, -ENOENT,
			 "there is no configuration file; write " CONFIG_PATH_DEFAULT
			 ", or start with --config");
	recorder_settings_compare(&process->settings, &fresh, &keys);
	/* Settings for the next start are checked now, so that they cannot fail at a boot. */
	if (r == 0 && *keys.message)
		r = settings_check(&fresh, err);
	if (r == 0 && (r = metrics_prepare(&fresh.config.metrics, err)) < 0)
		settings_locate_fault(&fresh, err);
	if (r < 0) {
		error_set(err, "%s (the old settings stay)", err->message);
		say("warning: %s", err->message);
		return r;
	}
	recorder_settings_update(&process->settings, &fresh);
	config_file_clear(&process->reloaded);
	process->reloaded = fresh.file;
	fresh.file = (struct config_file){0};
	*restart_keys = keys;
	say("reloaded %s", fresh.config.path);
	settings_warn(&fresh.config);
	if (*keys.message)
		say("warning: " RESTART_TEXT, keys.message);
	return 0;
}

static sigset_t handled_signals(const struct recorder_process *process)
{
	static const int own[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
				  SIGUSR2, SIGALRM, SIGCHLD, SIGPIPE, SIGXFSZ};
	/* Never forwarded: job control reaches the whole group anyway, and a fault is our own. */
	static const int never[] = {SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT,
				    SIGSEGV, SIGBUS,  SIGFPE,  SIGILL};
	sigset_t set;
	(process->forwards_signals ? sigfillset : sigemptyset)(&set);
	for (size_t i = 0; i < ARRAY_SIZE(own); i++)
		sigaddset(&set, own[i]);
	for (size_t i = 0; i < ARRAY_SIZE(never); i++)
		sigdelset(&set, never[i]);
	return set;
}

void recorder_process_block_signals(const struct recorder_process *process)
{
	sigset_t set = handled_signals(process);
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
	struct recorder_process *process = context;
	struct signalfd_siginfo signal;
	/* A write of ours that fails raises a signal under our own pid. */
	if (read(process->signal_fd, &signal, sizeof(signal)) != sizeof(signal) ||
	    signal.ssi_pid == (uint32_t)getpid())
		return;
	if (signal.ssi_signo != SIGUSR2)
		process->on_signal(process->context, &signal);
	else if (process->recorder)
		recorder_save(process->recorder, "signal", "SIGUSR2");
}

int recorder_process_start(struct recorder_process *process, struct error *err)
{
	process->settings.config.capture.notify = on_notice;
	sigset_t set = handled_signals(process);
	process->signal_fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
	if (process->signal_fd < 0)
		return fail_errno(err, "cannot receive signals");
	int r = relay_start(&process->message_relay, &messages, err);
	if (r == 0 && process->json)
		r = relay_start(&process->result_relay, &results, err);
	if (r == 0)
		r = loop_new(&process->loop, err);
	if (r == 0)
		r = loop_watch(process->loop, process->signal_fd, on_signals, process, err);
	struct recorder_listener listener = {.on_saved = on_saved,
					     .on_verdict = on_verdict,
					     .on_streamed = on_streamed,
					     .reload = reload,
					     .context = process};
	if (r == 0)
		r = recorder_start(&process->settings.config, &listener, process->loop,
				   &process->recorder, err);
	if (r < 0)
		settings_locate_fault(&process->settings, err);
	return r;
}

void recorder_process_step(struct recorder_process *process, uint64_t deadline_ns)
{
	loop_step(process->loop, deadline_ns);
	if (!process->recorder)
		return;
	enum recorder_phase phase = recorder_advance(process->recorder);
	if (phase == RECORDER_STOPPED || phase == RECORDER_STOPPED_UNSAVED) {
		process->unsaved = phase == RECORDER_STOPPED_UNSAVED;
		recorder_free(TAKE(process->recorder));
	}
}

void recorder_process_interrupt(struct recorder_process *process, int signal_number)
{
	if (!process->recorder)
		return;
	recorder_stop(process->recorder, "signal", signal_name(signal_number).text);
	/* A quick repeat is ignored, since `timeout` signals both us and our process group. */
	uint64_t now_ns = monotonic_ns();
	if (!process->interrupted_ns) {
		process->interrupted_ns = now_ns;
	} else if (now_ns - process->interrupted_ns > REPEAT_MIN_NS) {
		say("warning: not waiting any longer for snapshots and hooks");
		process->unsaved = true;
		recorder_free(TAKE(process->recorder));
	}
}

void recorder_process_clear(struct recorder_process *process)
{
	recorder_free(TAKE(process->recorder));
	loop_free(TAKE(process->loop));
	close_fd(&process->signal_fd);
	recorder_settings_clear(&process->settings);
	config_file_clear(&process->reloaded);
	vec_clear(&process->given);
	relay_stop(&process->result_relay);
	relay_stop(&process->message_relay);
}
