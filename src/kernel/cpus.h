/* Which CPUs there are, and when one comes or goes. */
#pragma once

#include "fail.h"

#include <stdbool.h>
#include <stdint.h>

struct cpus {
	uint32_t possible, online;
	/* By CPU: 0 while offline, and a new value after each start, as after a suspend. */
	uint64_t *generations;
	char online_list[4096];
	int online_fd;
};

typedef void (*cpu_callback)(void *context, uint32_t cpu, bool online);

int cpus_init(struct cpus *cpus, struct error *err);
void cpus_clear(struct cpus *cpus);

/* Reports the changes since the last call. A quick look finds only CPUs that were offline and have
 * come online. A `thorough` one finds every change, at the cost of a system call for each CPU. */
void cpus_refresh(struct cpus *cpus, bool thorough, cpu_callback changed, void *context);
