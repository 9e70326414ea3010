/*
 * The events that go through ftrace. The kernel keeps them until a drainer, which is a worker,
 * moves them into our rings: all the time for a stream, and else when a snapshot asks.
 */
#pragma once

#include "state.h"
#include "trace_group.h"
#include "user_probes.h"

struct drain_control {
	uint64_t wanted_ns; /* a snapshot needs the events up to this time */
	uint64_t drained_ns;
};

/* Workers may use all of it but the descriptors, which tracing_fds() names. */
struct tracing {
	int root_fd;
	int wake_fd; /* readable when `wanted_ns` has moved */
	struct shared_array control;
	struct trace_group groups[GROUP_COUNT];
	uint32_t cpu_count;
	const struct scope *scope;

	struct bytes definitions; /* a record string */
	struct state *defined;	  /* the same, to look things up in */
	struct stack_layout stacks;
	unsigned has_code; /* a bit for each group whose events hold addresses of code */
	bool has_probes;
	struct user_probes user_probes;
};

/* Recording has begun when this returns. Borrows the setup's scope. */
int tracing_start(const struct event_plan *plan, const struct source_setup *setup,
		  struct tracing **ret, struct error *err);
void tracing_free(struct tracing *tracing);
DEFINE_AUTO(struct tracing *, tracing_free)
/* Keeps what has been recorded. */
void tracing_stop(struct tracing *tracing);

/* Removes the instances and probes that killed recorders have left. True if there were any. */
bool tracing_sweep(void);

/* The groups whose events are recorded. */
#define each_recorded_group(group, tracing)                               \
	for (__typeof__(&(tracing)->groups[0]) group = (tracing)->groups; \
	     group < (tracing)->groups + GROUP_TRIGGERS; group++)         \
		if (group_is_used(group))

/* NULL if no such event is defined. */
const struct trace_definition *tracing_definition(const struct tracing *tracing, const char *name);

/* Appends the definitions of the boot's events, or else of the streamed ones. Readers take them to
 * say what a file covers. */
void tracing_define_some(const struct tracing *tracing, const struct event_plan *plan, bool of_boot,
			 struct bytes *records);

#define TRACING_FDS (3 + 2 * GROUP_COUNT)
/* Accepts NULL. Those that are not in use are negative. */
void tracing_fds(const struct tracing *tracing, int fds[TRACING_FDS]);
