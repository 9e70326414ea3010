/* Which CPUs there are, and when one comes or goes. */
#pragma once

#include "fail.h"

#include <stdbool.h>
#include <stdint.h>

struct cpu {
	/* 0 while offline. Differs each time it comes online, also after a suspend. */
	uint64_t generation;
	uint64_t confirmed_ns; /* when the generation was last seen to hold */
};

struct cpus {
	uint32_t possible, online;
	struct cpu *all;
	char online_list[4096];
};

/* `unsure_from_ns` is the earliest time at which the change can have happened. */
typedef void (*cpu_callback)(void *context, uint32_t cpu, bool online, uint64_t unsure_from_ns);

int cpus_init(struct cpus *cpus, struct error *err);
void cpus_clear(struct cpus *cpus);

/*
 * Reports every change since the last call. Only a `thorough` look, which costs a system call for
 * each CPU, notices one that left and came back in between.
 */
void cpus_refresh(struct cpus *cpus, bool thorough, cpu_callback changed, void *context);
