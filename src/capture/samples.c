/* CPU samples of the tasks in the scope, from a timer on each CPU. */
#include "bpf_rings.h"
#include "samples.skel.h"
#include "units.h"

struct samples_source {
	struct samples_bpf *bpf;
	struct bpf_rings rings;
	uint64_t period_ns;
	VEC(int) timers; /* by CPU */
};

static void close_source(void *context)
{
	struct samples_source *source = context;
	vec_each(timer, &source->timers)
		close_fd(timer);
	vec_clear(&source->timers);
	samples_bpf__destroy(source->bpf);
	bpf_rings_clear(&source->rings);
	free(source);
}
DEFINE_AUTO(struct samples_source *, close_source)

/* A CPU that goes offline takes its timer with it for good. */
static int set_cpu(void *context, uint32_t cpu, bool online, struct error *err)
{
	struct samples_source *source = context;
	close_fd(&source->timers.items[cpu]);
	int r = online ? bpf_rings_add_cpu(&source->rings, cpu, err) : 0;
	if (r < 0 || !online)
		return r;
	int fd = perf_run_on_timer(source->bpf->progs.lb_sample, source->period_ns, -1, (int)cpu,
				   source->bpf->rodata->settings.all);
	/* ENODEV: it has gone again, and we will hear of that. */
	if (fd < 0 && fd != -ENODEV)
		return fail_code(err, fd, "cannot start a cpu-clock event on CPU %u", cpu);
	source->timers.items[cpu] = fd;
	return 0;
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
	return r < 0 ? r : bpf_rings_load(&source->rings, bpf->obj, STREAM_SAMPLES, setup);
}

static int open_source(const struct source_setup *setup, void **ret, struct error *err)
{
	AUTO(close_source) struct samples_source *source = calloc(1, sizeof(*source));
	if (source)
		source->bpf = samples_bpf__open();
	if (!source || !source->bpf)
		return fail_memory(err);
	source->period_ns = NS_PER_S / setup->sample_hz;
	int r = load(source, setup);
	if (r < 0)
		return bpf_failure(r, "the samples' rings", err);
	for (uint32_t cpu = 0; cpu < setup->cpus->possible; cpu++) {
		if (!vec_push(&source->timers, -1))
			return fail_memory(err);
		r = set_cpu(source, cpu, setup->cpus->generations[cpu], err);
		if (r < 0)
			return r;
	}
	*ret = TAKE(source);
	return 0;
}

static bool view(const void *context, ring_views *views, uint64_t *lost)
{
	const struct samples_source *source = context;
	return bpf_rings_view(&source->rings, views, lost);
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
