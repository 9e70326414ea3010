/* The process around a recorder: its settings and their reloads, its messages, and its signals. */
#pragma once

#include "recorder.h"
#include "recorder_settings.h"
#include "relay.h"

#include <sys/signalfd.h>

struct recorder_process {
	given_options given;
	struct recorder_settings settings;
	struct config_file reloaded; /* the latest file, from which reloaded settings borrow */
	bool json;

	bool forwards_signals;
	struct relay message_relay, result_relay;
	struct loop *loop;
	struct recorder *recorder; /* NULL once it has stopped */
	bool unsaved;		   /* it stopped without its last snapshot */
	uint64_t interrupted_ns;
	int signal_fd;
	/* Gets the signals that are not SIGUSR2. */
	void (*on_signal)(void *context, const struct signalfd_siginfo *signal);
	/* Hears of each snapshot. May be NULL. */
	void (*on_saved)(void *context, const char *path, const char *trigger);
	void *context;
};

/* Call first, so that a signal during the start waits for the loop. */
void recorder_process_block_signals(const struct recorder_process *process);
int recorder_process_start(struct recorder_process *process, struct error *err);
/* One step of the loop. Frees the recorder when it has stopped. */
void recorder_process_step(struct recorder_process *process, uint64_t deadline_ns);
/* Takes the last snapshot because of a signal. Called again later, gives up waiting for it. */
void recorder_process_interrupt(struct recorder_process *process, int signal_number);
void recorder_process_clear(struct recorder_process *process);

/* "SIGTERM" */
struct short_text signal_name(int signal_number);
