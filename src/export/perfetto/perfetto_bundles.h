/* The kernel's events, in a bundle for each CPU, as Perfetto gets them from ftrace. */
#pragma once

#include "name_table.h"
#include "perfetto_trace.h"

#define WAKING_COLUMNS (COMPACT_WAKING_FLAGS - COMPACT_WAKING_TIME + 1)

/* Events that wait to be written. All zeros is an empty one for CPU 0. */
struct bundle {
	uint32_t cpu;
	bool follows_loss;
	struct bytes events;
	/* Only in this compact form does the importer tell an interrupt from the task that it hit.
	 */
	struct bytes wakings[WAKING_COLUMNS];
	struct name_table woken_names;
	uint64_t last_waking_ns;
};

#define DEFAULT_PRIO 120
/* No task's state is this, so the importer shows the time that follows as not known. */
#define PERFETTO_STATE_UNKNOWN 0x8000

struct bare_switch {
	uint64_t time_ns;
	uint32_t prev_tid, next_tid;
	bool prev_is_runnable; /* else its state is not known from then on */
	int next_nice;	       /* its priority, less the default */
};

void bundle_add_generic(struct perfetto_trace *trace, struct bundle *bundle,
			const struct item *item);
void bundle_add_switch(struct bundle *bundle, const struct item *item, bool keeps_state);
/* A switch that never happened. */
void bundle_add_bare_switch(struct bundle *bundle, struct bare_switch bare);
/* The importer takes the task that was switched to last for the waker. */
void bundle_add_waking(struct bundle *bundle, const struct item *item);
bool bundle_is_full(const struct bundle *bundle);
/* Leaves it empty. */
void bundle_write(struct perfetto_trace *trace, struct bundle *bundle);
void bundle_clear(struct bundle *bundle);
