/*
 * What goes into each CPU's bundle. Perfetto's importer lets a thread's state last until its next
 * event, however many are missing. So this follows what the importer believes, and ends each state
 * where the recording stops showing it.
 */
#pragma once

#include "history_walk.h"
#include "perfetto_bundles.h"

/* Set the first three. */
struct perfetto_cpus {
	struct perfetto_trace *trace;
	const struct export *export;
	interval_list times; /* that have every CPU's switches */
	size_t time_index;   /* of the one that is under way, or comes next */
	VEC(struct shown_cpu {
		struct bundle bundle;
		bool has_switch;
		uint32_t running_tid;
		uint64_t seen_ns; /* when that thread was last seen on it */
	}) cpus;
	VEC(struct shown_thread {
		uint32_t tid;
		bool has_state;
		uint64_t since_ns, woken_ns;
		/* If its state is a wait: its CPU, and the thread that followed it there. */
		bool waits;
		uint32_t cpu, next_tid;
		int next_prio;
	}) threads;
	struct idmap cpu_by_number, thread_by_tid;
};

/* These take events in time order. */
void perfetto_cpus_add(struct perfetto_cpus *all, const struct item *item);
void perfetto_cpus_note_sample(struct perfetto_cpus *all, const struct event *sample);
void perfetto_cpus_note_gap(struct perfetto_cpus *all, uint32_t number);
void perfetto_cpus_finish(struct perfetto_cpus *all);
void perfetto_cpus_clear(struct perfetto_cpus *all);
