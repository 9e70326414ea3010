/*
 * Cached probes in programs. ftrace defines their events but never enables them: our BPF program
 * fetches the arguments, and the drainer gives them the layout of those definitions.
 */
#pragma once

#include "breakpoints.h"
#include "event_filter.h"
#include "event_plan.h"
#include "fetch_plan.h"
#include "kernel_access.h"
#include "summary.h"

struct user_event {
	const struct traced *traced;
	const struct trace_definition *definition;
	struct event_filter filter, trigger_filter;
	uint8_t mode; /* below HIT_MODES */
};

/* One breakpoint, at which several events may fire. Its fetches are theirs, in that order. */
struct user_place {
	uint64_t key;
	VEC(uint32_t) events;
	VEC(struct fetch_plan) plans;
};

/* All zeros is an empty one. Workers may use all of it but the descriptor of `bpf`'s lb_hits. */
struct user_probes {
	struct user_probes_bpf *bpf;
	struct shared_array lost; /* a count for each CPU and mode */
	VEC(struct user_event) events;
	VEC(struct user_place) places;
	struct idmap place_by_key;
};

/* Call first, with all the events that there will be. `buffer_bytes` is a power of two. */
int user_probes_load(struct user_probes *probes, const struct event_plan *plan, uint32_t cpu_count,
		     uint32_t buffer_bytes, struct error *err);
/* Borrows what the event points to. If only some of its places are refused, it succeeds, and says
 * why in `refusal`. */
int user_probes_add(struct user_probes *probes, struct user_event event,
		    struct breakpoints *breakpoints, struct error *refusal, struct error *err);
/* After the last one. */
int user_probes_commit(const struct user_probes *probes, struct error *err);
void user_probes_clear(struct user_probes *probes);

/* The descriptor of the queue of hits; negative unless probes are loaded. Accepts NULL. */
int user_probes_fd(const struct user_probes *probes);
void user_probes_ignore(const struct user_probes *probes, uint32_t pid);
/* Adds the runs of its BPF program that the kernel skipped. */
void user_probes_count_skipped(const struct user_probes *probes, struct summary *summary);
