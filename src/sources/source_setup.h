/* What the capture tells its sources, and what they offer each other. */
#pragma once

#include "bpf_rings.h"
#include "breakpoints.h"
#include "budget.h"
#include "irq_context.h"
#include "program_rings.h"
#include "tracker.h"

/* Bits, for what a notice is about. */
enum feature {
	FEATURE_SCHEDULER = 1,
	FEATURE_WAKE_CONTEXT = 2,
	FEATURE_SAMPLES = 4,
	FEATURE_TASKS = 8,
	FEATURE_KERNEL_SYMBOLS = 16,
	FEATURE_PROFILES = 32,
	FEATURE_ALL = 63,
	FEATURE_RULES = 64,	 /* such a notice holds only until the rules change */
	FEATURE_CONTAINER = 128, /* and this until the container has been found */
};

/* Where the daemon keeps what programs have told it. `view` is NULL if it keeps nothing. */
struct programs_source {
	struct programs_view (*view)(const void *context);
	const void *context;
};

/* It lives as long as the sources do. */
struct source_setup {
	const struct capture_config *config;
	const struct event_plan *plan;
	const struct budget *budget;
	struct loop *loop;
	const struct cpus *cpus;
	const struct kernel_layout *layout; /* only while they open */
	const struct scope *scope;
	struct tracker *tracker;
	struct ring_identity identity; /* of the recording */
	struct pins *pins;
	struct breakpoints *breakpoints; /* to which sources add theirs */
	struct boot_buffer *boot;
	struct programs_source programs;

	/* Reports something that cannot be recorded on this machine, and why. */
	void (*notice)(void *context, unsigned features, const char *what_is_lost,
		       const struct error *cause);
	/* Appends a view of every ring that is filled as things happen. */
	bool (*all_rings)(const void *context, ring_views *views);
	void *context;

	/* A source that opens fills in its own. The others' stay zero. */
	struct latency *latency;
	struct long_stalls *long_stalls;
	const struct bpf_rings *sample_copies;
	struct worker_ring *wait_ring;
	struct live_unwinding *live_unwinding;
	struct tracing *tracing;
	uint64_t sample_hz;
};

/* Sizes the maps of DEFINE_RING(name), before the object loads. With no pages there are none. */
static inline int source_size_rings(const struct source_setup *setup, struct bpf_rings *rings,
				    struct bpf_object *object, const char *name, enum stream stream,
				    uint32_t pages_per_cpu)
{
	*rings = (struct bpf_rings){
		.identity = setup->identity, .pins = setup->pins, .pages_per_cpu = pages_per_cpu};
	rings->identity.stream = stream;
	return bpf_rings_size(rings, object, name, setup->cpus);
}
