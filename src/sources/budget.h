/* Shares --memory out among the sources. */
#pragma once

#include "capture_config.h"
#include "event_plan.h"

struct budget {
	const struct capture_config *config;
	const struct event_plan *plan;
	uint32_t cpu_count;
	uint32_t pages; /* of one CPU, for every source but ftrace */

	uint32_t pages_per_cpu[STREAM_END];
	uint32_t sample_copy_pages;		       /* of one CPU */
	uint32_t wait_stack_pages, unwound_wait_pages; /* for all CPUs together */
	uint64_t state_bytes;
};

/* Set `config`, `plan` and `cpu_count` first. Each source then takes its share. */
int budget_begin(struct budget *budget, struct error *err);
/* That fraction of a CPU's pages, but enough for a ring. */
uint32_t budget_share(const struct budget *budget, uint32_t divisor);
/* Gives the scheduler what the other sources have left. */
void budget_finish(struct budget *budget);
