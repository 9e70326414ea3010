/*
 * A source of history. A new one is a folder with a struct source_type, and a row in source_rows.h.
 * The capture starts, saves and stops every source through these functions alone.
 */
#pragma once

#include "contents.h"
#include "source_setup.h"

#define SOURCE_FDS_MAX 9

/* Each function but open() may be NULL. */
struct source_type {
	const char *events; /* for messages: "CPU samples" */
	unsigned features;
	bool needs_btf;
	bool works_without_kernel; /* so also without root */
	bool is_required;	   /* it was asked for by name, so its failure is no mere notice */

	/* Before anything starts: whether the machine has what the config names. */
	int (*check)(const struct capture_config *config, const struct event_plan *plan,
		     struct error *err);
	void (*take_memory)(struct budget *budget);
	/* Starts recording. It leaves *ret NULL if there is nothing to record. */
	int (*open)(struct source_setup *setup, void **ret, struct error *err);
	/* Runs once all are open, when the setup has no layout any more. A failure is fatal. */
	int (*start)(void *source, const struct source_setup *setup, struct error *err);
	void (*close)(void *source);

	int (*set_cpu)(void *source, uint32_t cpu, bool online, struct error *err);
	void (*refresh)(void *source, const struct source_setup *setup); /* ten times a second */
	void (*apply_rules)(void *source, const struct source_setup *setup);

	/* Appends a view of each ring, and adds its lost events to the summary, if any. */
	bool (*rings)(const void *source, ring_views *views, struct summary *summary);
	/* Adds the events that are on their way to its rings. Returns the time of the oldest. */
	uint64_t (*measure)(const void *source, struct summary *summary);
	void (*count_skipped)(const void *source, struct summary *summary);
	uint64_t (*kernel_bytes)(const void *source); /* beside its rings */
	/* Appends what a reader needs for its pages, such as the definitions of its events. */
	void (*describe)(const void *source, struct bytes *records);

	/* The steps of a snapshot, in order. In the daemon, before the rings are marked: */
	void (*settle)(const void *source);
	/* After the marking. A source with ask() and await() fills its rings only on request, so
	 * they are marked in the worker. */
	void (*ask)(const void *source, uint64_t until_ns);
	void (*fds)(const void *source, int fds[SOURCE_FDS_MAX]); /* for the worker to keep */
	/* In the worker. A failure says what is missing, and the snapshot goes on without that. */
	int (*await)(const void *source, uint64_t until_ns, struct error *err);
	/* Once all rings are copied, adds whatever else it has. False when memory ran out. */
	bool (*gather)(const void *source, struct contents *contents, bool with_history);
};

#define SOURCE(name) extern const struct source_type name##_source;
#include "source_rows.h"
