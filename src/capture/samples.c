/* CPU samples of the tasks in the scope, from a timer on each CPU. */
#include "bpf_rings.h"
#include "cpu_timers.h"
#include "samples.skel.h"
#include "units.h"

struct samples_source {
	struct samples_bpf *bpf;
	struct bpf_rings rings;
	struct cpu_timers timers;
};

static void close_source(void *context)
{
	struct samples_source *source = context;
	cpu_timers_clear(&source->timers);
	samples_bpf__destroy(source->bpf);
	bpf_rings_clear(&source->rings);
	free(source);
}
DEFINE_AUTO(struct samples_source *, close_source)

static int set_cpu(void *context, uint32_t cpu, bool online, struct error *err)
{
	struct samples_source *source = context;
	int r = online ? bpf_rings_add_cpu(&source->rings, cpu, err) : 0;
	return r < 0 ? r : cpu_timers_set(&source->timers, cpu, online, err);
}

static int load(struct samples_source *source, const struct source_setup *setup)
{
	struct samples_bpf *bpf = source->bpf;
	struct scope_maps maps = scope_maps(setup->scope);
	bpf->rodata->settings = (struct sample_settings){
		.irq = setup->layout->irq,
		.all = maps.pids_fd < 0 && maps.cgroup_fd < 0,
		.by_pid = maps.pids_fd >= 0,
		.by_cgroup = maps.cgroup_fd >= 0,
		.in_execve_offset = setup->layout->in_execve_offset,
		.in_execve_mask = setup->layout->in_execve_mask,
	};
	int r = maps.pids_fd < 0 ? 0 : bpf_map__reuse_fd(bpf->maps.lb_scope, maps.pids_fd);
	if (r == 0 && maps.cgroup_fd >= 0)
		r = bpf_map__reuse_fd(bpf->maps.lb_cgroup, maps.cgroup_fd);
	if (r == 0)
		r = bpf_rings_size(&source->rings, bpf->obj, "samples", STREAM_SAMPLES,
				   setup->pages_per_cpu[STREAM_SAMPLES], setup);
	if (r == 0)
		r = samples_bpf__load(bpf);
	return r < 0 ? r : bpf_rings_map(&source->rings, setup->cpus);
}

static int open_source(const struct source_setup *setup, void **ret, struct error *err)
{
	AUTO(close_source) struct samples_source *source = calloc(1, sizeof(*source));
	if (source)
		source->bpf = samples_bpf__open();
	if (!source || !source->bpf)
		return fail_memory(err);

	int r = load(source, setup);
	if (r < 0)
		return bpf_failure(r, "the samples' rings", err);
	source->timers =
		(struct cpu_timers){source->bpf->progs.lb_sample, NS_PER_S / setup->sample_hz,
				    source->bpf->rodata->settings.all};
	r = cpu_timers_start(&source->timers, setup->cpus, err);
	if (r < 0)
		return r;
	*ret = TAKE(source);
	return 0;
}

static bool view(const void *context, ring_views *views, struct summary *summary)
{
	const struct samples_source *source = context;
	return bpf_rings_view(&source->rings, views, summary);
}

const struct source_type samples_source = {
	.stream = STREAM_SAMPLES,
	.events = "CPU samples",
	.features = FEATURE_SAMPLES,
	.open = open_source,
	.close = close_source,
	.set_cpu = set_cpu,
	.view = view,
};
