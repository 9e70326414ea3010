#include "request_programs.h"

#include "cleanup.h"
#include "scheduler.skel.h"
#include "units.h"

#include <bpf/btf.h>

#define REQUEST_KINDS (KIND_BIT(LATENCY_REQUEST) | KIND_BIT(LATENCY_LOOP))
/* CPUs beyond these share figures, since Linux 6.1 cannot verify a much longer loop over them. */
#define STRIPES_MAX 1024U
/* In any one second, slow requests may fill this part of a CPU's ring of latencies. */
#define RING_SHARE_DIVISOR 3
#define RECORDS_PER_PAGE \
	(PAGE_DATA_BYTES / (sizeof(struct occurrence) + sizeof(struct request_detail)))

static bool is_function_hook(const struct bpf_program *program)
{
	return bpf_program__expected_attach_type(program) == BPF_TRACE_FEXIT;
}

static void choose_hooks(struct scheduler_bpf *bpf, const struct kernel_layout *layout,
			 bool is_used)
{
	bool is_old = !kernel_has_tracepoint(layout, "sock_send_length");
	struct bpf_program *program;
	bpf_object__for_each_program(program, bpf->obj) {
		const char *name = bpf_program__name(program);
		if (!strstr(name, "lb_request_"))
			continue;
		bool is_wanted = is_used && (is_old || !strstr(name, "_old_"));
		if (is_wanted && is_function_hook(program))
			is_wanted = btf__find_by_name_kind(
					    layout->btf,
					    strchr(bpf_program__section_name(program), '/') + 1,
					    BTF_KIND_FUNC) > 0;
		if (!is_wanted)
			bpf_program__set_autoload(program, false);
		if (is_function_hook(program))
			bpf_program__set_autoattach(program, false);
	}
}

void request_programs_choose(struct scheduler_bpf *bpf, const struct kernel_layout *layout,
			     struct latency_settings *settings, uint32_t cpu_count,
			     uint32_t ring_pages)
{
	bool is_used = (settings->kinds & KIND_BIT(LATENCY_REQUEST)) && settings->can_read_kernel;
	choose_hooks(bpf, layout, is_used);
	bpf_map__set_autocreate(bpf->maps.lb_connections, is_used);
	if (!is_used) {
		settings->kinds &= ~REQUEST_KINDS;
		struct bpf_map *maps[] = {bpf->maps.lb_services, bpf->maps.lb_open,
					  bpf->maps.lb_servers, bpf->maps.lb_processes,
					  bpf->maps.lb_listeners};
		for (size_t i = 0; i < ARRAY_SIZE(maps); i++)
			bpf_map__set_max_entries(maps[i], 1);
		return;
	}
	uint32_t stripes = 1;
	while (stripes < LESSER(cpu_count, STRIPES_MAX))
		stripes *= 2;
	settings->service_stripe_mask = stripes - 1;
	bpf_map__set_max_entries(bpf->maps.lb_figures, stripes * SERVICES_MAX);
	settings->request_record_cost_ns =
		NS_PER_S * RING_SHARE_DIVISOR / (GREATER(ring_pages, 1U) * RECORDS_PER_PAGE);
}

bool request_programs_attach_optional(struct scheduler_bpf *bpf)
{
	bool has_all = true;
	for (int i = 0; i < bpf->skeleton->prog_cnt; i++) {
		const struct bpf_prog_skeleton *each = &bpf->skeleton->progs[i];
		if (is_function_hook(*each->prog) && bpf_program__autoload(*each->prog))
			has_all &= (*each->link = bpf_program__attach(*each->prog)) != NULL;
	}
	return has_all;
}

int request_tables_map(struct scheduler_bpf *bpf, struct request_tables *tables)
{
	int r = shared_array_map(bpf->maps.lb_services, &tables->services);
	if (r == 0)
		r = shared_array_map(bpf->maps.lb_figures, &tables->figures);
	if (r == 0)
		r = shared_array_map(bpf->maps.lb_open, &tables->open);
	if (r == 0)
		r = shared_array_map(bpf->maps.lb_servers, &tables->threads);
	tables->stripe_count = bpf_map__max_entries(bpf->maps.lb_figures) / SERVICES_MAX;
	return r;
}

uint64_t request_tables_bytes(const struct request_tables *tables)
{
	return tables->services.bytes + tables->figures.bytes + tables->open.bytes +
	       tables->threads.bytes;
}

void request_tables_clear(struct request_tables *tables)
{
	shared_array_free(&tables->services);
	shared_array_free(&tables->figures);
	shared_array_free(&tables->open);
	shared_array_free(&tables->threads);
}
