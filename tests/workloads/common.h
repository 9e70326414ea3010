/* What the workloads share. Each failure ends the program. */
#pragma once

#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MUST(call)                           \
	({                                   \
		long result = (long)(call);  \
		if (result < 0)              \
			err(1, "%s", #call); \
		result;                      \
	})

static inline long number(const char *text)
{
	if (!text)
		errx(2, "a number is missing");
	return strtol(text, NULL, 10);
}

static inline void pin(long cpu)
{
	cpu_set_t set;
	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	MUST(sched_setaffinity(0, sizeof(set), &set));
}

static inline pthread_t start_thread(void *(*run)(void *), void *argument)
{
	pthread_t thread;
	if (pthread_create(&thread, NULL, run, argument))
		errx(1, "cannot start a thread");
	return thread;
}

struct workload {
	const char *name;
	void (*run)(char **argv);
};

static inline int run_workload(const struct workload *workload, int argc, char **argv)
{
	for (; argc > 1 && workload->name; workload++) {
		if (strcmp(argv[1], workload->name) == 0) {
			workload->run(argv + 2);
			return 0;
		}
	}
	errx(2, "name a workload");
}
