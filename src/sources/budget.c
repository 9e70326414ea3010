#include "budget.h"

#define MEMORY_DEFAULT_MIN_BYTES (16 * MIB)
#define MEMORY_DEFAULT_CPU_BYTES (6 * MIB)
#define STATE_MEMORY_DEFAULT_MIN_BYTES (8 * MIB)
#define RING_MIN_PAGES 4

uint32_t budget_share(const struct budget *budget, uint32_t divisor)
{
	return GREATER(budget->pages / divisor, RING_MIN_PAGES);
}

/* The memory has equal parts, and ftrace gets all but one. With --boot it gets two, since freeing
 * the boot's buffer causes megabytes of events. */
static uint32_t parts_of(const struct capture_config *config, const struct event_plan *plan)
{
	return config->takes_boot ? 3 : event_plan_records(plan) ? 2 : 1;
}

int budget_begin(struct budget *budget, struct error *err)
{
	const struct capture_config *config = budget->config;
	uint32_t cpu_count = budget->cpu_count, parts = parts_of(config, budget->plan);
	uint64_t bytes = config->memory_bytes;
	if (!bytes)
		bytes = GREATER(MEMORY_DEFAULT_MIN_BYTES, cpu_count * MEMORY_DEFAULT_CPU_BYTES) *
			parts;
	uint64_t least_bytes = (uint64_t)cpu_count * 4 * RING_MIN_PAGES * PAGE_BYTES;
	if (bytes < least_bytes)
		return fail(err, -EINVAL, "--memory %s is too little for %u CPUs; give at least %s",
			    size_text(bytes).text, cpu_count, size_text(least_bytes).text);
	uint64_t installed_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize();
	if (config->memory_bytes > installed_bytes / 3)
		return fail(
			err, -EINVAL,
			"--memory %s is more than a third of this machine's %s, and a snapshot needs as much again",
			size_text(bytes).text, size_text(installed_bytes).text);
	uint32_t pages = (uint32_t)(bytes / PAGE_BYTES / cpu_count);
	budget->pages = pages / parts;
	budget->pages_per_cpu[STREAM_TRACE] = pages - budget->pages;
	budget->state_bytes = config->state_memory_bytes;
	if (!budget->state_bytes)
		budget->state_bytes = LESSER(GREATER(STATE_MEMORY_DEFAULT_MIN_BYTES, bytes / 8),
					     STATE_MEMORY_MAX_BYTES);
	return 0;
}

void budget_finish(struct budget *budget)
{
	uint32_t used = budget->sample_copy_pages +
			(budget->wait_stack_pages + budget->unwound_wait_pages) / budget->cpu_count;
	for (unsigned stream = 0; stream < STREAM_END; stream++)
		used += stream == STREAM_TRACE ? 0 : budget->pages_per_cpu[stream];
	budget->pages_per_cpu[STREAM_SCHED] =
		GREATER(budget->pages - LESSER(used, budget->pages), RING_MIN_PAGES);
}
