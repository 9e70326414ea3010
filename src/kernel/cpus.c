#include "cpus.h"

#include "fileio.h"
#include "formatted.h"

#include <bpf/libbpf.h>
#include <string.h>
#include <sys/stat.h>

#define CPU_FOLDER "/sys/devices/system/cpu"

/* "0,2-3" */
static bool list_has(const char *list, uint32_t cpu)
{
	for (char *at = (char *)list;; at++) {
		unsigned long first = strtoul(at, &at, 10), last = first;
		if (*at == '-')
			last = strtoul(at + 1, &at, 10);
		if (cpu >= first && cpu <= last)
			return true;
		if (*at != ',')
			return false;
	}
}

/* The kernel makes this folder anew each time the CPU starts. */
static uint64_t read_generation(uint32_t cpu)
{
	struct stat status;
	return stat(formatted(CPU_FOLDER "/cpu%u/topology", cpu).text, &status) == 0 ? status.st_ino
										     : 1;
}

void cpus_refresh(struct cpus *cpus, bool thorough, cpu_callback changed, void *context)
{
	if (!thorough && cpus->online == cpus->possible)
		return;
	char list[sizeof(cpus->online_list)];
	if (reread_text(cpus->online_fd, list, sizeof(list)) <= 0 ||
	    (!thorough && strcmp(list, cpus->online_list) == 0))
		return;
	memcpy(cpus->online_list, list, strlen(list) + 1);
	for (uint32_t cpu = 0; cpu < cpus->possible; cpu++) {
		uint64_t before = cpus->generations[cpu];
		uint64_t now = list_has(list, cpu) ? read_generation(cpu) : 0;
		if (now == before)
			continue;
		cpus->generations[cpu] = now;
		cpus->online += (now != 0) - (before != 0);
		if (changed && before)
			changed(context, cpu, false);
		if (changed && now)
			changed(context, cpu, true);
	}
}

int cpus_init(struct cpus *cpus, struct error *err)
{
	int possible = libbpf_num_possible_cpus();
	if (possible <= 0)
		return fail(err, -ENOENT, "cannot read " CPU_FOLDER "/possible; mount /sys");
	*cpus = (struct cpus){.possible = (uint32_t)possible,
			      .generations = calloc((size_t)possible, sizeof(uint64_t))};
	if (!cpus->generations)
		return fail_memory(err);
	cpus->online_fd = open(CPU_FOLDER "/online", O_RDONLY | O_CLOEXEC);
	cpus_refresh(cpus, true, NULL, NULL);
	return cpus->online ? 0 : fail(err, -ENOENT, "cannot read " CPU_FOLDER "/online");
}

void cpus_clear(struct cpus *cpus)
{
	if (cpus->generations)
		close_fd(&cpus->online_fd);
	free(cpus->generations);
	*cpus = (struct cpus){0};
}
