#include "cpu_timers.h"

#include "cleanup.h"

int cpu_timers_set(struct cpu_timers *timers, uint32_t cpu, bool online, struct error *err)
{
	int *fd = vec_at(&timers->fds, cpu);
	if (!fd)
		return 0;
	close_fd(fd);
	if (online)
		*fd = perf_run_on_event(timers->program, timers->event, -1, (int)cpu,
					timers->cookie);
	/* ENODEV means that the CPU is offline again, which the next refresh will report. */
	if (online && *fd < 0 && *fd != -ENODEV)
		return fail_code(err, *fd, "cannot start a perf event on CPU %u", cpu);
	return 0;
}

int cpu_timers_start(struct cpu_timers *timers, const struct cpus *cpus, struct error *err)
{
	int r = 0;
	for (uint32_t cpu = 0; r == 0 && cpu < cpus->possible; cpu++)
		r = vec_push(&timers->fds, -1)
			    ? cpu_timers_set(timers, cpu, cpus->generations[cpu], err)
			    : fail_memory(err);
	return r;
}

void cpu_timers_clear(struct cpu_timers *timers)
{
	vec_each(fd, &timers->fds)
		close_fd(fd);
	vec_clear(&timers->fds);
}
