/* Context switches and wake-ups, for the whole machine. The latency programs load with them. */
#include "latency_programs.h"
#include "latency_rules.h"
#include "namespaces.h"
#include "profile_tables.h"
#include "scheduler.skel.h"
#include "skipped_runs.h"
#include "source.h"

static const struct {
	const char *name;
	enum stream stream;
} ring_kinds[] = {
	{"sched", STREAM_SCHED}, {"latency", STREAM_LATENCY}, {"raw", STREAM_RAW_STACKS},
	{"spans", STREAM_SPANS}, {"names", STREAM_NAMES},     {"delays", STREAM_DELAYS},
};

#define NAME_PAGES 4
/* With less memory for a CPU, the scheduler needs it more. */
#define DELAYS_LEAST_PAGES 128
#define RING_KINDS ARRAY_SIZE(ring_kinds)

struct scheduler_source {
	struct scheduler_bpf *bpf;
	struct bpf_rings rings[RING_KINDS];
	struct latency latency;
	const struct pins *pins;
};

static void close_source(void *context)
{
	struct scheduler_source *source = context;
	latency_clear(&source->latency);
	scheduler_bpf__destroy(source->bpf);
	for (size_t i = 0; i < RING_KINDS; i++)
		bpf_rings_clear(&source->rings[i]);
	free(source);
}

DEFINE_AUTO(struct scheduler_source *, close_source)

/* Attaches nothing. */
static int load(const struct source_setup *setup, bool with_latency, unsigned kinds,
		struct scheduler_source **ret)
{
	AUTO(close_source) struct scheduler_source *source = calloc(1, sizeof(*source));
	if (source)
		source->bpf = scheduler_bpf__open();
	if (!source || !source->bpf)
		return negative_errno();
	source->pins = setup->pins;
	give_pid_namespace(source->bpf);
	int r = latency_prepare(&source->latency, source->bpf, setup, with_latency, kinds);
	for (size_t i = 0; r == 0 && i < (with_latency ? RING_KINDS : 1); i++) {
		enum stream stream = ring_kinds[i].stream;
		uint32_t pages =
			stream == STREAM_NAMES ? NAME_PAGES : setup->budget->pages_per_cpu[stream];
		r = source_size_rings(setup, &source->rings[i], source->bpf->obj,
				      ring_kinds[i].name, stream, pages);
	}
	if (r == 0)
		r = pins_reuse_maps(setup->pins, source->bpf->obj);
	if (r == 0)
		r = scheduler_bpf__load(source->bpf);
	if (r == 0)
		*ret = TAKE(source);
	return r;
}

static int start(const struct source_setup *setup, bool with_latency, unsigned kinds,
		 struct scheduler_source **ret)
{
	AUTO(close_source) struct scheduler_source *source = NULL;
	int r = load(setup, with_latency, kinds, &source);
	for (size_t i = 0; r == 0 && i < RING_KINDS; i++)
		r = bpf_rings_map(&source->rings[i], setup->cpus);
	if (r == 0)
		r = latency_map(&source->latency, setup);
	/* Adopted programs keep running, and ours are loaded only to reach their maps. */
	if (r == 0 && !pins_are_adopted(setup->pins))
		r = scheduler_bpf__attach(source->bpf);
	if (r != 0)
		return r;
	if (!pins_are_adopted(setup->pins) && !request_programs_attach_optional(source->bpf))
		setup->notice(
			setup->context, FEATURE_PROFILES, "no requests on Unix sockets",
			&(struct error){
				"before Linux 6.3 they take fexit programs, which the kernel refuses"});
	pins_put_skeleton(setup->pins, source->bpf->skeleton);
	*ret = TAKE(source);
	return 0;
}

static bool loads(const struct source_setup *setup, unsigned kinds)
{
	AUTO(close_source) struct scheduler_source *source = NULL;
	return load(setup, true, kinds, &source) == 0;
}

/* All kinds share one BPF object. When the kernel refuses that, this tries them one by one. */
static unsigned find_refused_kinds(const struct source_setup *setup)
{
	unsigned refused = 0, wanted = loads(setup, 0) ? setup->config->latency.kinds : 0;
	each_profiled_kind(kind)
		if ((wanted & KIND_BIT(kind)) && !loads(setup, KIND_BIT(kind)))
			refused |= KIND_BIT(kind);
	return refused;
}

/* Gives up the kinds that are refused, or failing that all latencies. */
static void start_with_less(const struct source_setup *setup, int failure,
			    struct scheduler_source **ret)
{
	struct error what, cause;
	unsigned refused = find_refused_kinds(setup);
	if (refused && start(setup, true, setup->config->latency.kinds & ~refused, ret) == 0) {
		(*ret)->latency.kinds_refused = refused;
		bpf_failure(failure, "its programs", &cause);
		each_profiled_kind(kind) {
			error_set(&what, "no %s profile or trigger", kind_facts(kind)->name);
			if (refused & KIND_BIT(kind))
				setup->notice(setup->context, FEATURE_PROFILES, what.message,
					      &cause);
		}
	} else if (start(setup, false, 0, ret) == 0) {
		bpf_failure(failure, "their programs", &cause);
		setup->notice(setup->context, FEATURE_PROFILES, "no latency profiles or triggers",
			      &cause);
	}
}

static int open_source(struct source_setup *setup, void **ret, struct error *err)
{
	AUTO(close_source) struct scheduler_source *source = NULL;
	int r = start(setup, true, setup->config->latency.kinds, &source);
	if (r < 0 && r != -ENOMEM)
		start_with_less(setup, r, &source);
	if (!source)
		return bpf_failure(r, "the scheduler's rings", err);
	if (source->latency.control) {
		latency_start(&source->latency, setup);
		setup->latency = &source->latency;
		for (size_t i = 0; i < RING_KINDS; i++)
			if (ring_kinds[i].stream == STREAM_RAW_STACKS)
				source->latency.run_stacks = &source->rings[i];
	}
	*ret = TAKE(source);
	return 0;
}

static int set_cpu(void *context, uint32_t cpu, bool online, struct error *err)
{
	struct scheduler_source *source = context;
	int r = online ? bpf_rings_add_cpu(&source->latency.tables, cpu, err) : 0;
	for (size_t i = 0; online && r == 0 && i < RING_KINDS; i++)
		r = bpf_rings_add_cpu(&source->rings[i], cpu, err);
	return r < 0 ? r : cpu_timers_set(&source->latency.ticks, cpu, online, err);
}

static bool list_rings(const void *context, ring_views *views, struct summary *summary)
{
	const struct scheduler_source *source = context;
	for (size_t i = 0; i < RING_KINDS; i++)
		if (!bpf_rings_view(&source->rings[i], views, summary))
			return false;
	/* Each skipped run of these is an event. Those of lb_switch show as breaks in its chain. */
	if (summary)
		summary->streams[STREAM_SCHED].lost +=
			skipped_runs_of(source->bpf->progs.lb_waking, source->pins) +
			skipped_runs_of(source->bpf->progs.lb_wakeup_new, source->pins);
	return true;
}

static void count_skipped(const void *context, struct summary *summary)
{
	const struct scheduler_source *source = context;
	skipped_runs_add(source->bpf->obj, source->pins, summary);
}

static void take_memory(struct budget *budget)
{
	budget->pages_per_cpu[STREAM_LATENCY] = budget_share(budget, 16);
	if (budget->pages >= DELAYS_LEAST_PAGES)
		budget->pages_per_cpu[STREAM_DELAYS] = budget_share(budget, 32);
}

static void refresh(void *source, const struct source_setup *setup)
{
	(void)source;
	if (setup->latency)
		setup->latency->control->cgroup_id = scope_maps(setup->scope).cgroup_id;
}

static void apply_rules(void *source, const struct source_setup *setup)
{
	(void)source;
	if (setup->latency)
		latency_rules_apply(setup->latency->control, &setup->latency->settings, setup);
}

static uint64_t kernel_bytes(const void *source)
{
	const struct latency *latency = &((const struct scheduler_source *)source)->latency;
	return latency->cpus.bytes + latency->slots.bytes + latency->io_slots.bytes +
	       latency->tables.pages.bytes;
}

static bool gather(const void *source, struct contents *contents, bool with_history)
{
	(void)with_history;
	const struct latency *latency = &((const struct scheduler_source *)source)->latency;
	return !latency->control || profile_pages_list(latency, &contents->profile_pages);
}

const struct source_type scheduler_source = {
	.events = "scheduler events",
	.features = FEATURE_SCHEDULER | FEATURE_WAKE_CONTEXT | FEATURE_PROFILES,
	.needs_btf = true,
	.take_memory = take_memory,
	.open = open_source,
	.close = close_source,
	.set_cpu = set_cpu,
	.refresh = refresh,
	.apply_rules = apply_rules,
	.rings = list_rings,
	.count_skipped = count_skipped,
	.kernel_bytes = kernel_bytes,
	.gather = gather,
};
