/* One ftrace instance, for the events that share a mode, and our rings that it is drained into. */
#pragma once

#include "event_plan.h"
#include "kernel_access.h"
#include "source_setup.h"
#include "trace_pipe.h"
#include "tracefs.h"

/* Bits of a group's index. That of the triggers comes after the others. */
#define GROUP_STREAMS 1U
#define GROUP_STACKS 2U
/* Such a group's rings are filled from user_probes.h, and its instance stays empty. */
#define GROUP_PROGRAMS 4U
#define GROUP_TRIGGERS 8U
#define GROUP_COUNT (GROUP_TRIGGERS + 1)
_Static_assert(GROUP_COUNT <= TRACE_RINGS_PER_CPU_MAX, "a recovery has room for each group");

/* All zeros is one that is not in use. */
struct trace_group {
	unsigned kind;
	struct instance instance;
	struct ring_identity identity;
	struct pins *pins;
	uint32_t cpu_count, kernel_pages, ring_pages;
	struct shared_array totals; /* by CPU */
	struct shared_array *rings; /* by CPU; each is empty until its CPU has been online */
	bool has_calls;
};

static inline bool group_is_used(const struct trace_group *group)
{
	return group->rings;
}

/* It records nothing until group_switch(). `pages` is for each CPU, and for both buffers. */
int group_open(struct trace_group *group, unsigned kind, int root_fd, uint32_t pages,
	       const struct source_setup *setup, struct error *err);
void group_close(struct trace_group *group, int root_fd);
int group_add_cpu(struct trace_group *group, uint32_t cpu, struct error *err);

int group_set_filter(const struct trace_group *group, const struct traced *traced,
		     const char *filter, struct error *err);
int group_enable(struct trace_group *group, int root_fd, const struct traced *traced,
		 struct error *err);
int group_switch(const struct trace_group *group, bool on, struct error *err);

/* For a CPU that has a ring. It is not open yet. */
struct trace_pipe group_pipe(const struct trace_group *group, uint32_t cpu,
			     const struct stack_layout *stacks);
struct ring_view group_ring(const struct trace_group *group, uint32_t cpu);

static inline struct pipe_totals *group_totals(const struct trace_group *group, uint32_t cpu)
{
	return (struct pipe_totals *)group->totals.data + cpu;
}
