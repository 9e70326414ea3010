#include "cpus.h"

#include "clocks.h"
#include "fileio.h"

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
	char path[64];
	struct stat status;
	snprintf(path, sizeof(path), CPU_FOLDER "/cpu%u/topology", cpu);
	return stat(path, &status) == 0 ? status.st_ino : 1;
}

void cpus_refresh(struct cpus *cpus, bool thorough, cpu_callback changed, void *context)
{
	uint64_t now_ns = monotonic_ns();
	char list[sizeof(cpus->online_list)];
	if (read_text(AT_FDCWD, CPU_FOLDER "/online", list, sizeof(list)) <= 0)
		return;
	thorough |= strcmp(list, cpus->online_list) != 0;
	memcpy(cpus->online_list, list, strlen(list) + 1);
	for (uint32_t id = 0; id < cpus->possible; id++) {
		struct cpu *cpu = &cpus->all[id];
		if (!thorough && cpu->generation)
			continue;
		struct cpu before = *cpu;
		*cpu = (struct cpu){thorough && list_has(list, id) ? read_generation(id) : 0,
				    now_ns};
		if (cpu->generation == before.generation)
			continue;
		cpus->online += (cpu->generation != 0) - (before.generation != 0);
		if (changed && before.generation)
			changed(context, id, false, before.confirmed_ns);
		if (changed && cpu->generation)
			changed(context, id, true, before.confirmed_ns);
	}
}

int cpus_init(struct cpus *cpus, struct error *err)
{
	int possible = libbpf_num_possible_cpus();
	if (possible <= 0)
		return fail(err, -ENOENT, "cannot read " CPU_FOLDER "/possible; mount /sys");
	*cpus = (struct cpus){(uint32_t)possible, 0, calloc((size_t)possible, sizeof(struct cpu)),
			      ""};
	if (!cpus->all)
		return fail_memory(err);
	cpus_refresh(cpus, true, NULL, NULL);
	return cpus->online ? 0 : fail(err, -ENOENT, "cannot read " CPU_FOLDER "/online");
}

void cpus_clear(struct cpus *cpus)
{
	free(cpus->all);
	*cpus = (struct cpus){0};
}
