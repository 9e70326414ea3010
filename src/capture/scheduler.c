/* Context switches and wake-ups, for the whole machine. */
#include "bpf_rings.h"
#include "scheduler.skel.h"

struct scheduler_source {
	struct scheduler_bpf *bpf;
	struct bpf_rings rings;
};

static void close_source(void *context)
{
	struct scheduler_source *source = context;
	scheduler_bpf__destroy(source->bpf);
	bpf_rings_clear(&source->rings);
	free(source);
}
DEFINE_AUTO(struct scheduler_source *, close_source)

static int open_source(const struct source_setup *setup, void **ret, struct error *err)
{
	AUTO(close_source) struct scheduler_source *source = calloc(1, sizeof(*source));
	if (source)
		source->bpf = scheduler_bpf__open();
	if (!source || !source->bpf)
		return fail_memory(err);
	source->bpf->rodata->irq = setup->layout->irq;
	int r = bpf_rings_load(&source->rings, source->bpf->obj, STREAM_SCHED, setup);
	if (r == 0)
		r = scheduler_bpf__attach(source->bpf);
	if (r < 0)
		return bpf_failure(r, "the scheduler's rings", err);
	*ret = TAKE(source);
	return 0;
}

static int set_cpu(void *context, uint32_t cpu, bool online, struct error *err)
{
	struct scheduler_source *source = context;
	return online ? bpf_rings_add_cpu(&source->rings, cpu, err) : 0;
}

static bool view(const void *context, ring_views *views, uint64_t *lost)
{
	const struct scheduler_source *source = context;
	return bpf_rings_view(&source->rings, views, lost);
}

const struct source_type scheduler_source = {
	.stream = STREAM_SCHED,
	.events = "scheduler events",
	.features = FEATURE_SCHEDULER | FEATURE_WAKE_CONTEXT,
	.needs_btf = true,
	.open = open_source,
	.close = close_source,
	.set_cpu = set_cpu,
	.view = view,
};
