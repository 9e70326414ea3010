/* Which CPUs there are, and when one comes or goes. */
#pragma once

#include "fail.h"

#include <stdbool.h>
#include <stdint.h>

struct cpus {
	uint32_t possible, online;
	/* By CPU: 0 while offline, and different each time it comes online, also after a suspend.
	 */
	uint64_t *generations;
	char online_list[4096];
	int online_fd;
};

typedef void (*cpu_callback)(void *context, uint32_t cpu, bool online);

int cpus_init(struct cpus *cpus, struct error *err);
void cpus_clear(struct cpus *cpus);

/*
 * Reports the changes since the last call. Only a `thorough` look, which costs a system call for
 * each CPU, is sure to find more than a CPU that was offline and has come online.
 */
void cpus_refresh(struct cpus *cpus, bool thorough, cpu_callback changed, void *context);
