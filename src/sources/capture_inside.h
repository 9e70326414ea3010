/* The inside of `struct capture`, which the files of capture.h share. */
#pragma once

#include "boot_buffer.h"
#include "source.h"
#include "symbol_cache.h"

#include <sys/utsname.h>

struct source {
	const struct source_type *type;
	void *state; /* NULL unless it is open */
};

enum {
#define SOURCE(name) SOURCE_INDEX_##name,
#include "source_rows.h"
	SOURCE_COUNT
};

/* The open sources that have this function. */
#define each_source(source, capture, function)                         \
	for (const struct source *source = (capture)->sources;         \
	     (source) < (capture)->sources + SOURCE_COUNT; (source)++) \
		if ((source)->state && (source)->type->function)

struct capture {
	const struct capture_config *config;
	struct loop *loop;
	struct cpus cpus;
	struct scope *scope;
	struct tracker *tracker;
	struct symbol_cache symbols;
	struct pins *pins;
	struct fact_store facts;
	struct event_requests requests; /* the config's, and the boot's */
	struct event_plan plan;
	struct budget budget;
	struct breakpoints breakpoints;
	struct boot_buffer boot;
	struct source_setup setup;
	struct source sources[SOURCE_COUNT];
	uint64_t ring_changes;

	struct ring_identity state_identity;
	struct utsname machine;
	char boot_id[40], scope_text[1024], uevent_count[24];
	int uevent_fd;
	uint64_t run_id, started_ns, profiles_since_ns, cpus_checked_ns;
	struct notice {
		unsigned features;
		struct error text;
	} notices[SUMMARY_NOTICES_MAX];
	size_t notice_count;
	int access; /* what kernel_access_check() said, before any capability was given up */
};

/* From capture.c. `context` is the capture. */
void capture_notice(void *context, unsigned features, const char *what_is_lost,
		    const struct error *cause);
/* Brings the state up to date. */
void capture_refresh(struct capture *capture, bool thorough);

/* From capture_facts.c. Opens the pins if there are to be any, and takes on a dead daemon's
 * identity. */
int capture_open_pins(struct capture *capture, const char *runtime_dir, struct error *err);
/* All of the summary that does not change with time. */
struct summary capture_summary(const struct capture *capture);
/* Brings the summary and the definitions up to date. */
void capture_publish_facts(struct capture *capture);

/* From capture_plan.c. `denial` says why the kernel cannot be recorded, or is NULL. */
int capture_plan_make(struct capture *capture, const struct error *denial, struct error *err);
void capture_plan_clear(struct capture *capture);
