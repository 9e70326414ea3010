/* Feeds the state channel: tasks, mappings and clock pairs. */
#pragma once

#include "cpus.h"
#include "held_files.h"
#include "loop.h"
#include "memberships.h"
#include "pins.h"
#include "scope.h"
#include "state_log.h"

struct tracker;

struct tracker_setup {
	struct loop *loop;
	uint64_t memory_bytes;
	struct ring_identity identity;
	bool has_bpf;
	struct pins *pins;
};

/* At first it follows only the clock. */
int tracker_new(const struct tracker_setup *setup, struct tracker **ret, struct error *err);
void tracker_free(struct tracker *tracker);

/* Starts following tasks, and describes those that run already. Borrows the scope. */
int tracker_follow_tasks(struct tracker *tracker, const struct cpus *cpus, struct scope *scope,
			 bool with_mappings, struct error *err);
/* Keeps the names of modules' functions after they are freed, where the kernel allows that. */
void tracker_follow_modules(struct tracker *tracker);
/* For a CPU that has come online, the time from `unsure_from_ns` until now becomes a gap. */
int tracker_set_cpu(struct tracker *tracker, uint32_t cpu, bool online, uint64_t unsure_from_ns,
		    struct error *err);

/* Takes in all reports. Returns whether the wall clock has jumped since the last call. */
bool tracker_update(struct tracker *tracker);
/* Says that no event before this time survives, and lets go of what only those needed. */
void tracker_forget_before(struct tracker *tracker, uint64_t time_ns);

/* Appends the state to a record string. */
void tracker_read(const struct tracker *tracker, struct bytes *records);
/* NULL if they are not followed. */
const struct memberships *tracker_memberships(const struct tracker *tracker);
const struct held_files *tracker_held_files(const struct tracker *tracker);

struct state_pages tracker_pages(const struct tracker *tracker);

struct tracker_figures {
	uint64_t capacity_bytes, used_bytes;
	uint64_t buffer_bytes; /* the kernel's, for reports on their way to us */
	uint64_t gaps, lost;
};
struct tracker_figures tracker_figures(const struct tracker *tracker);
/* Adds the runs of its BPF programs that the kernel skipped. */
void tracker_count_skipped(const struct tracker *tracker, struct summary *summary);
