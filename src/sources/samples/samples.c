/* CPU samples of the tasks in the scope, from a timer or a counter on each CPU. */
#include "bpf_shared.h"
#include "cpu_timers.h"
#include "fileio.h"
#include "latency_programs.h"
#include "namespaces.h"
#include "samples.skel.h"
#include "skipped_runs.h"
#include "source.h"

/* Above this rate, copying each sample's stack would cost too much. */
#define COPIED_HZ_MAX 1000
/* For a few of the largest copies. */
#define COPIES_MIN_PAGES 16

struct samples_source {
	struct samples_bpf *bpf;
	struct bpf_rings rings, copies;
	struct cpu_timers timers[SOURCE_END];
};

static int check(const struct capture_config *config, const struct event_plan *plan,
		 struct error *err)
{
	uint64_t hz = event_plan_sample_hz(plan, config->sample_hz);
	char text[24];
	uint64_t most_hz;
	if (read_text(AT_FDCWD, "/proc/sys/kernel/perf_event_max_sample_rate", text, sizeof(text)) >
		    0 &&
	    parse_count(text, &most_hz, NULL) == 0 && hz > most_hz)
		return fail(
			err, -EINVAL,
			"-F %s is above the kernel's limit of %s; see kernel.perf_event_max_sample_rate",
			count_text(hz).text, count_text(most_hz).text);
	return 0;
}

static void take_memory(struct budget *budget)
{
	uint64_t hz = event_plan_sample_hz(budget->plan, budget->config->sample_hz);
	uint32_t divisor = hz <= 250 ? 8 : hz <= 1000 ? 4 : 2;
	if (!hz)
		return;
	uint32_t pages = budget_share(budget, divisor);
	if (hz > COPIED_HZ_MAX || pages / 3 < COPIES_MIN_PAGES) {
		budget->pages_per_cpu[STREAM_SAMPLES] = pages;
		return;
	}
	budget->pages_per_cpu[STREAM_SAMPLES] = budget->pages_per_cpu[STREAM_UNWOUND] = pages / 2;
	budget->sample_copy_pages = pages / 3;
}

/* Of the samplers that have no rate of their own. */
static uint64_t default_hz(const struct source_setup *setup)
{
	return setup->config->sample_hz ?: SAMPLE_HZ_DEFAULT;
}

static void close_source(void *context)
{
	struct samples_source *source = context;
	for (size_t i = 0; i < SOURCE_END; i++)
		cpu_timers_clear(&source->timers[i]);
	samples_bpf__destroy(source->bpf);
	bpf_rings_clear(&source->rings);
	bpf_rings_clear(&source->copies);
	free(source);
}
DEFINE_AUTO(struct samples_source *, close_source)

static int set_cpu(void *context, uint32_t cpu, bool online, struct error *err)
{
	struct samples_source *source = context;
	int r = online ? bpf_rings_add_cpu(&source->rings, cpu, err) : 0;
	if (r == 0 && online)
		r = bpf_rings_add_cpu(&source->copies, cpu, err);
	for (size_t i = 0; r == 0 && i < SOURCE_END; i++)
		r = cpu_timers_set(&source->timers[i], cpu, online, err);
	return r;
}

static int load(struct samples_source *source, const struct source_setup *setup)
{
	struct samples_bpf *bpf = source->bpf;
	struct scope_maps maps = scope_maps(setup->scope);
	bool copies = setup->budget->sample_copy_pages && setup->latency &&
		      setup->latency->settings.takes_user_stacks;
	bpf->rodata->settings = (struct sample_settings){
		.irq = setup->layout->irq,
		.all = maps.pids_fd < 0 && maps.cgroup_fd < 0,
		.by_pid = maps.pids_fd >= 0,
		.by_cgroup = maps.cgroup_fd >= 0,
		.task = setup->layout->task,
		.takes_user_stacks = copies,
	};
	int r = maps.pids_fd < 0 ? 0 : bpf_map__reuse_fd(bpf->maps.lb_scope, maps.pids_fd);
	if (r == 0 && maps.cgroup_fd >= 0)
		r = bpf_map__reuse_fd(bpf->maps.lb_cgroup, maps.cgroup_fd);
	if (r == 0)
		r = source_size_rings(setup, &source->rings, bpf->obj, "samples", STREAM_SAMPLES,
				      setup->budget->pages_per_cpu[STREAM_SAMPLES]);
	if (r == 0 && copies)
		r = source_size_rings(setup, &source->copies, bpf->obj, "copies", STREAM_RAW_STACKS,
				      setup->budget->sample_copy_pages);
	if (r == 0 && copies)
		r = bpf_map__reuse_fd(bpf->maps.lb_pythons, latency_pythons_fd(setup->latency));
	give_pid_namespace(bpf);
	if (r == 0)
		r = pins_reuse_maps(setup->pins, bpf->obj);
	if (r == 0)
		r = samples_bpf__load(bpf);
	if (r == 0)
		pins_put_skeleton(setup->pins, bpf->skeleton);
	if (r == 0)
		r = bpf_rings_map(&source->copies, setup->cpus);
	return r < 0 ? r : bpf_rings_map(&source->rings, setup->cpus);
}

/* Returns whether it runs. If not, the timer takes its place. */
static bool start_counter(struct samples_source *source, enum sample_source id,
			  const struct source_setup *setup)
{
	const struct sampler *sampler = &setup->plan->samplers[id];
	struct perf_event_attr event = {.type = sample_source_counters[id].type,
					.config = sample_source_counters[id].config,
					.freq = !sampler->period};
	event.sample_period = sampler->period ?: sampler->hz ?: default_hz(setup);
	source->timers[id] = (struct cpu_timers){
		.program = source->bpf->progs.lb_sample, .event = event, .cookie = id};
	struct error what, cause;
	int r = cpu_timers_start(&source->timers[id], setup->cpus, &cause);
	if (r == 0)
		return true;
	cpu_timers_clear(&source->timers[id]);
	if (event.type == PERF_TYPE_HARDWARE && (r == -ENOENT || r == -EOPNOTSUPP))
		error_set(
			&cause,
			"this machine has no hardware counter for that, as is usual in a virtual one");
	error_set(&what, "samples come from cpu-clock, not from %s", sample_source_names[id].text);
	setup->notice(setup->context, 0, what.message, &cause);
	return false;
}

static int start_all(struct samples_source *source, const struct source_setup *setup,
		     struct error *err)
{
	const struct sampler *clock = &setup->plan->samplers[SOURCE_CPU_CLOCK];
	/* Cycles show where the time goes, so they replace the timer. */
	bool needs_timer = clock->is_named || (setup->config->sample_hz &&
					       !setup->plan->samplers[SOURCE_CYCLES].is_named);
	uint64_t hz = clock->hz;
	for (enum sample_source id = SOURCE_CYCLES; id < SOURCE_END; id++) {
		if (setup->plan->samplers[id].is_named && !start_counter(source, id, setup)) {
			needs_timer = true;
			hz = hz ? hz : setup->plan->samplers[id].hz;
		}
	}
	struct cpu_timers *timers = &source->timers[SOURCE_CPU_CLOCK];
	uint64_t period_ns = clock->period ?: NS_PER_S / (hz ?: default_hz(setup));
	timers->program = source->bpf->progs.lb_sample;
	timers->event = perf_timer(period_ns, source->bpf->rodata->settings.all);
	return needs_timer ? cpu_timers_start(timers, setup->cpus, err) : 0;
}

static int open_source(struct source_setup *setup, void **ret, struct error *err)
{
	if (!setup->budget->pages_per_cpu[STREAM_SAMPLES])
		return 0;
	AUTO(close_source) struct samples_source *source = calloc(1, sizeof(*source));
	if (source)
		source->bpf = samples_bpf__open();
	if (!source || !source->bpf)
		return fail_errno(err, "cannot open the samples' BPF programs");

	int r = load(source, setup);
	if (r < 0)
		return bpf_failure(r, "the samples' rings", err);
	r = start_all(source, setup, err);
	if (r < 0)
		return r;
	setup->sample_hz = event_plan_sample_hz(setup->plan, setup->config->sample_hz);
	setup->sample_copies = &source->copies;
	*ret = TAKE(source);
	return 0;
}

static bool list_rings(const void *context, ring_views *views, struct summary *summary)
{
	const struct samples_source *source = context;
	return bpf_rings_view(&source->rings, views, summary) &&
	       bpf_rings_view(&source->copies, views, summary);
}

static void count_skipped(const void *context, struct summary *summary)
{
	const struct samples_source *source = context;
	skipped_runs_add(source->bpf->obj, NULL, summary);
}

const struct source_type samples_source = {
	.events = "CPU samples",
	.features = FEATURE_SAMPLES,
	.check = check,
	.take_memory = take_memory,
	.open = open_source,
	.close = close_source,
	.set_cpu = set_cpu,
	.rings = list_rings,
	.count_skipped = count_skipped,
};
