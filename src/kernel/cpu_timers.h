/* Runs a BPF program from a timer, or from another perf event, on each online CPU. */
#pragma once

#include "cpus.h"
#include "kernel_access.h"
#include "vec.h"

/* Fill in all but the descriptors. All zeros is one that never runs. */
struct cpu_timers {
	const struct bpf_program *program;
	struct perf_event_attr event;
	uint64_t cookie;

	VEC(int) fds; /* by CPU */
};

int cpu_timers_start(struct cpu_timers *timers, const struct cpus *cpus, struct error *err);
/* A CPU that goes offline takes its timer with it for good. */
int cpu_timers_set(struct cpu_timers *timers, uint32_t cpu, bool online, struct error *err);
void cpu_timers_clear(struct cpu_timers *timers);
