#include "skipped_runs.h"

#include "cleanup.h"

#include <bpf/bpf.h>

uint64_t skipped_runs_by_fd(int program_fd)
{
	struct bpf_prog_info info = {0};
	uint32_t size = sizeof(info);
	return program_fd >= 0 && bpf_obj_get_info_by_fd(program_fd, &info, &size) == 0
		       ? info.recursion_misses
		       : 0;
}

uint64_t skipped_runs_of(const struct bpf_program *program, const struct pins *pins)
{
	AUTO_CLOSE int adopted_fd = pins_get_program(pins, bpf_program__name(program));
	return skipped_runs_by_fd(bpf_program__fd(program)) + skipped_runs_by_fd(adopted_fd);
}

void skipped_runs_add(const struct bpf_object *object, const struct pins *pins,
		      struct summary *summary)
{
	struct bpf_program *program;
	bpf_object__for_each_program(program, object) {
		if (bpf_program__autoload(program))
			summary_add_skipped(summary, bpf_program__name(program),
					    skipped_runs_of(program, pins));
	}
}
