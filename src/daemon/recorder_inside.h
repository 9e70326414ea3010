/* The inside of `struct recorder`, which its start and its answers to requests share. */
#pragma once

#include "boot_keeper.h"
#include "control.h"
#include "live_profiles.h"
#include "metrics.h"
#include "persistence.h"
#include "streams.h"
#include "triggers.h"
#include "watchers.h"

struct recorder {
	struct recorder_parts parts;
	struct control *control;
	struct watchers *watchers; /* NULL once it is stopping */
	struct streams *streams;   /* NULL once the last segment is written */
	struct boot_keeper *boot;
	struct persistence *persistence;
	struct metrics *metrics; /* NULL without --metrics, and once it has stopped */
	struct job_queue live;	 /* for `lookback top` */
	uint64_t passed_over;	 /* triggers of programs out of the scope, and events in a burst */
	/* Later than the recording's start if it has adopted rings, and its CPU time by then. */
	uint64_t started_ns, cpu_at_start_ns;
	struct error reload_error, restart_keys; /* each empty unless the latest reload had any */
	bool is_started, stopping;
	VEC(int) stop_clients;
};

/* From recorder.c. The first takes over `client_fd`. */
void recorder_save_for(struct recorder *recorder, const char *trigger, const char *reason,
		       bool is_last, int client_fd);
uint64_t recorder_count_suppressed(const struct recorder *recorder);

/* From recorder_requests.c. `context` is the recorder. */
void recorder_answer(void *context, const struct bytes *request, int client_fd);
/* Appends the pairs of `lookback status`. */
int recorder_describe(void *context, struct bytes *reply, struct error *err);
